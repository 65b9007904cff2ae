import { useEffect, useState } from "react";

const PAUSE_MS = 250;

/** False while `text` keeps changing, so that typing asks the service once and not at each letter. */
export function useIsSettled(text: string): boolean {
  const [settled, setSettled] = useState(text);
  useEffect(() => {
    const timer = setTimeout(setSettled, PAUSE_MS, text);
    return () => clearTimeout(timer);
  }, [text]);
  return settled === text;
}
