import { expect } from "vitest";
import { eventually } from "./eventually.ts";
import { examplesOf, runShell } from "./manual.ts";

/** Follows the README's walk-through on an empty service, and checks what its comments promise. */
export async function walkThrough(url: string, cwd: string): Promise<void> {
  const blocks = examplesOf("README.md", "sh", url).filter((block) => /^(api|sql)\b/m.test(block));
  const [helpers, write, consume, query, pipe, copy, ...unchecked] = blocks;
  expect(unchecked).toEqual([]);
  const follow = (block: string): Promise<string> => runShell(helpers + block, cwd);

  for (const block of [write, consume, query, pipe]) await check(block);
  await eventually(() => check(copy));

  /** A comment that starts with an arrow quotes the output, with "..." for what it leaves out. */
  async function check(block: string): Promise<void> {
    const output = await follow(block);
    const quotes = Array.from(block.matchAll(/^# → (.*)$/gm), ([, quote]) => quote);
    expect(quotes).not.toEqual([]);
    for (const part of quotes.flatMap((quote) => quote.split("..."))) {
      expect(output).toContain(part);
    }
  }
}
