import { existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path/posix";
import { expect, test } from "vitest";
import { PROJECT_DIR } from "../../cli/serve/config.ts";
import { expectQuotes, PAGES, readPage } from "../support/manual.ts";

const INDEX = "docs/README.md";
const ALL = [...PAGES, "README.md", "CHANGELOG.md", "bench/README.md"];
const SHIPPED =
  "cli clients console core delivery durable-objects formats platform plugins query rpc schema service storage workers".split(
    " ",
  );

const proseOf = (page: string) => readPage(page).replaceAll(/^( *)```.*?^\1```$/gms, "");

function linksOf(page: string): { file: string; anchor?: string }[] {
  return Array.from(proseOf(page).matchAll(/\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)/g), (link) => ({
    file: link[1] ? join(dirname(page), link[1]) : page,
    anchor: link[2],
  }));
}

/** As GitHub makes them. */
function anchorsOf(page: string): string[] {
  return Array.from(proseOf(page).matchAll(/^#+ (.*)$/gm), ([, heading]) =>
    heading
      .toLowerCase()
      .replaceAll(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

function sourcesIn(...folders: string[]): string[] {
  return folders
    .flatMap((folder) =>
      readdirSync(join(PROJECT_DIR, folder), { recursive: true, encoding: "utf8" }).map(
        (name) => `${folder}/${name}`,
      ),
    )
    .filter((file) => /\.(tsx?|js|py)$/.test(file) && !/\/(dist|node_modules|\.\w+)\//.test(file));
}

test("the index lists every page", () => {
  const listed = new Set(linksOf(INDEX).map(({ file }) => file));
  expect(PAGES.filter((page) => page !== INDEX && !listed.has(page))).toEqual([]);
});

test("every link leads to a file, and to a heading if it names one", () => {
  const links = ALL.flatMap((page) => linksOf(page).map((link) => ({ page, ...link })));
  expect(links.length).toBeGreaterThan(PAGES.length);
  const broken = links.filter(
    ({ file, anchor }) =>
      !existsSync(join(PROJECT_DIR, file)) || (anchor && !anchorsOf(file).includes(anchor)),
  );
  expect(broken.map(({ page, file, anchor = "" }) => `${page}: ${file}#${anchor}`)).toEqual([]);
});

test("every npm script that a page names exists", () => {
  const { scripts } = JSON.parse(readPage("package.json"));
  const named = ALL.flatMap((page) =>
    Array.from(readPage(page).matchAll(/npm run (?:-s )?([\w:-]+)/g), ([, name]) => name),
  );
  expect(named.filter((name) => !Object.hasOwn(scripts, name))).toEqual([]);
});

test("every page that the code or a test names exists", () => {
  const missing = sourcesIn(...SHIPPED, "scripts", "bench", "test").flatMap((file) =>
    (readPage(file).match(/\bdocs\/[\w/-]+\.md/g) ?? [])
      .filter((page) => !PAGES.includes(page))
      .map((page) => `${file}: ${page}`),
  );
  expect(missing).toEqual([]);
});

test("no message points to a page, since a remote caller does not have the manual", () => {
  const isComment = (line: string) => /^\s*(\/\/|\/?\*|# |""")/.test(line);
  const pointers = [...sourcesIn(...SHIPPED), "scripts/deploy.ts"].flatMap((file) =>
    readPage(file)
      .split("\n")
      .filter((line) => /\bdocs\/|\w\.md\b|\bREADME\b/.test(line) && !isComment(line))
      .map((line) => `${file}: ${line.trim()}`),
  );
  expect(pointers).toEqual([]);
});

test("an example fails when its output is not what it quotes", () => {
  const block = "headrace sql …\n# → p1...61\n";
  expectQuotes(block, "p1  61\np2  60\n");
  expect(() => expectQuotes(block, "p1  60\np2  61\n")).toThrow();
});
