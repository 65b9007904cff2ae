import type { JSX } from "react";

/** Strokes on a grid of 16. */
const PATHS = {
  overview: "M2 2h5v5H2zM9 2h5v3H9zM9 7h5v7H9zM2 9h5v5H2z",
  chart: "M2 2v12h12M4.5 10.5l3-4 2.5 2 3.5-5",
  terminal: "M1.5 2.5h13v11h-13zM4.5 6l2 2-2 2M8.5 10.5h3",
  pulse: "M1 8h3l2-5 4 10 2-5h3",
  upload: "M8 10.5V2M4.5 5.5 8 2l3.5 3.5M2 10v4h12v-4",
  download: "M8 2v8.5M4.5 7 8 10.5 11.5 7M2 10v4h12v-4",
  pipe: "M1.5 5h12M11 2.5 13.5 5 11 7.5M1.5 11h8M7 8.5 9.5 11 7 13.5",
  topic: "M8 2l6.5 3.5L8 9 1.5 5.5zM1.5 10 8 13.5l6.5-3.5",
  group: "M1.5 8h4M5.5 8c3 0 2-5 6-5h3M5.5 8h9M5.5 8c3 0 2 5 6 5h3",
  compass: "M8 1.5a6.5 6.5 0 1 0 .01 0M10.5 5.5l-1.3 3.7-3.7 1.3 1.3-3.7z",
  database: "M2.5 4c0-3 11-3 11 0s-11 3-11 0v8c0 3 11 3 11 0V4M2.5 8c0 3 11 3 11 0",
  plug: "M5.5 1.5v3M10.5 1.5v3M3.5 4.5h9V7a4.5 4.5 0 0 1-9 0zM8 11.5v3",
  refused: "M8 1.5a6.5 6.5 0 1 0 .01 0M3.5 3.5l9 9",
  cost: "M8 1v14M11.5 4.5C10.5 2 4.5 2.5 4.5 5.5c0 3.3 7 1.7 7 5 0 3-6 3.5-7 1",
  user: "M8 2a3 3 0 1 0 .01 0M2.5 14.5c0-5.5 11-5.5 11 0",
  clock: "M8 1.5a6.5 6.5 0 1 0 .01 0M8 4.5V8l2.5 1.5",
  search: "M7 2a5 5 0 1 0 .01 0M10.7 10.7l3.8 3.8",
  warning: "M8 2l6.5 12h-13zM8 6.5V10M8 12v.01",
  lock: "M3 7h10v7.5H3zM5 7V4.5a3 3 0 0 1 6 0V7",
  check: "M2.5 8.5 6 12l7.5-8",
  close: "M3.5 3.5l9 9M12.5 3.5l-9 9",
  plus: "M8 2.5v11M2.5 8h11",
  menu: "M2 4h12M2 8h12M2 12h12",
  copy: "M5.5 5.5H14V14H5.5zM2 10.5V2h8.5",
  refresh: "M13.5 8a5.5 5.5 0 1 1-1.8-4.1M12.5 1.5v3h-3",
  play: "M4 2.5v11L13 8z",
  pause: "M5 3v10M11 3v10",
  up: "M4 10l4-4 4 4",
  down: "M4 6l4 4 4-4",
  left: "M10 4 6 8l4 4",
  right: "M6 4l4 4-4 4",
};

export type IconName = keyof typeof PATHS;

/** Decoration only: the words beside it say the same. */
export function Icon({ name }: { name: IconName }): JSX.Element {
  return (
    <svg className="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
