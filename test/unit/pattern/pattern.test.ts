import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { PatternAutomaton } from "../../../core/pattern/automaton.ts";
import {
  compilePattern,
  intersectPatterns,
  literalPrefixOf,
  narrowPattern,
} from "../../../core/pattern/path-pattern.ts";
import { compileRegex } from "../../../core/pattern/regex.ts";

describe("path patterns", () => {
  test.for([
    ["root.**", "root.a", true],
    ["root.**", "root", false],
    ["root.a.d1", "root.a.d1.s", false],
    ["root.*.s", "root.a.s", true],
    ["root.*.s", "root.a.b.s", false],
    ["root.**.s", "root.s", false],
    ["root.**.s", "root.s.s.s", true],
    ["root.d*", "root.d", true],
    ["root.*1", "root.d1", true],
    ["root.ab*ba", "root.aba", false],
    ["root.`a.b`.*", "root.`a.b`.s", true],
    ["root.`*`", "root.a", false],
    ["ROOT.`a`", "root.a", true],
    ["root.A", "root.a", false],
    ["root.__proto__.*", "root.constructor.s", false],
  ])("%s on %s is %s", ([pattern, path, expected]) => {
    expect(compilePattern(pattern).matches(path)).toBe(expected);
  });

  test("the literal prefix ends at the first wildcard", () => {
    const { text } = compilePattern("root.`a`.`*`.d*.s");
    expect([text, literalPrefixOf(text)]).toEqual(["root.a.`*`.d*.s", "root.a.`*`"]);
  });

  test("patterns that would make a backtracking matcher run for ever end", () => {
    const deep = `root${".**".repeat(30)}.x`;
    expect(compilePattern(deep).matches(`root${".a".repeat(62)}`)).toBe(false);
    expect(compilePattern(`root.${"a*".repeat(100)}b`).matches(`root.${"a".repeat(250)}`)).toBe(
      false,
    );
    const [a, b] = ["a", "b"].map((node) => `root${`.**.${node}`.repeat(30)}.**`);
    expect(intersectPatterns(a, b)).toEqual([a]);
  });

  test.for([
    ["root.**", "root.a", ["root.a.**"]],
    ["root.*.d.s", "root.a", ["root.a.d.s"]],
    ["root.**.s", "root.a", ["root.a.s", "root.a.**.s"]],
    ["root.b.**", "root.a", []],
    ["root.a", "root.a", []],
  ])("%s below %s", ([pattern, prefix, expected]) => {
    expect(narrowPattern(pattern, prefix).sort()).toEqual(expected.toSorted());
  });

  const below = (prefix, depth) =>
    depth === 0
      ? []
      : ["a", "ab", "c"].flatMap((node) => [
          `${prefix}.${node}`,
          ...below(`${prefix}.${node}`, depth - 1),
        ]);
  const pathOf = (nodes, maxLength) =>
    fc
      .array(fc.constantFrom(...nodes), { minLength: 1, maxLength })
      .map((list) => `root.${list.join(".")}`);
  const patterns = pathOf(["a", "ab", "*", "**", "a*"], 3);
  const oracle = (pattern) =>
    new RegExp(
      `^${pattern.replace(/\*\*|\*|\./g, (part) => ({ "**": ".+", "*": "[^.]*", ".": "\\." })[part])}$`,
    );
  const paths = below("root", 5);

  test("agrees with a regular expression on every short path", () => {
    fc.assert(
      fc.property(patterns, patterns, pathOf(["a", "ab", "c"], 2), (a, b, prefix) => {
        const [left, right, compiled] = [oracle(a), oracle(b), compilePattern(a)];
        const union = (list) => {
          const tests = list.map(oracle);
          return paths.filter((path) => tests.some((one) => one.test(path)));
        };
        expect(paths.filter(compiled.matches)).toEqual(union([a]));
        expect(union(intersectPatterns(a, b))).toEqual(
          union([a]).filter((path) => right.test(path)),
        );
        if (union([a]).some((path) => right.test(path)))
          expect(new PatternAutomaton([a]).mayMeet(b)).toBe(true);
        expect(union(narrowPattern(a, prefix))).toEqual(
          union([a]).filter((path) => path.startsWith(`${prefix}.`)),
        );
        const under = below(prefix, 4).map((path) => left.test(path));
        expect(compiled.coversAllUnder(prefix)).toBe(!under.includes(false));
        expect(compiled.mayMatchUnder(prefix)).toBe(under.includes(true) || left.test(prefix));
      }),
      { seed: 1, numRuns: 300 },
    );
  });
});

describe("regular expressions", () => {
  test.for([
    ["pump", "pumps", false],
    ["a|b", "ab", false],
    ["p.*", "p\nq", true],
    ["Pumps", "pumps", false],
    ["(a+)+b", "a".repeat(200), false],
  ])("%s", ([source, name, expected]) => {
    expect(compileRegex(source)(name)).toBe(expected);
  });

  test.for(["(", "(?=a)", "(a)\\1", "a".repeat(5000), "(a{1000}){1000}", "[a-z]{1000}".repeat(30)])(
    "refuses case %#",
    (source) => {
      expect(() => compileRegex(source)).toThrow(/cannot be used/);
    },
  );
});
