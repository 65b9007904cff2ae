import type { JSX } from "react";

export function Logo(): JSX.Element {
  return (
    <span className="logo">
      <img src="/console/icon.svg" alt="" width={26} height={26} />
      Headrace
    </span>
  );
}
