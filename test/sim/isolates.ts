/**
 * An isolate is a set of values for the variables at the top of the product's modules, such as its
 * caches. They are swapped in when its code runs. Evaluating the modules anew would be simpler, and
 * several times slower, since V8 could then never finish optimising them.
 */

/** A `let`, or a `const` in lower case that is given a new object. One that is missed breaks replay. */
const VARIABLE =
  /^(export )?(?:let (\w+)[^=\n]*?(?: = (.+))?|const (?!app\b)([a-z]\w*)[^=\n]* = (new .+|\{ .+ \}|\[\]));$/gm;

interface Variable {
  get(): unknown;
  set(value: unknown): void;
  initial(): unknown;
}

export interface Isolate {
  enter(): void;
}

/** Has each variable of a module's source add itself to `isolates`, which is an `Isolates`. */
export function withIsolatedState(source: string, isolates: string): string {
  return source.replace(VARIABLE, (_, exported = "", letName, letValue, constName, constValue) => {
    const [name, value] = [letName ?? constName, letValue ?? constValue];
    const variable = `{ get: () => ${name}, set: ($) => { ${name} = $; }, initial: () => (${value}) }`;
    return `${exported}let ${name} = ${value}; ${isolates}.add(${variable});`;
  });
}

export class Isolates {
  readonly #variables: Variable[] = [];
  #entered: unknown[] = [];

  add(variable: Variable): void {
    this.#variables.push(variable);
  }

  start(): Isolate {
    // Each is set as it is made, since a later one may be made from it.
    const running = this.#variables.map(({ get }) => get());
    const values = this.#variables.map(({ initial, set }) => {
      const value = initial();
      set(value);
      return value;
    });
    for (const [at, { set }] of this.#variables.entries()) set(running[at]);
    return { enter: () => this.#enter(values) };
  }

  #enter(values: unknown[]): void {
    if (values === this.#entered) return;
    for (const [at, variable] of this.#variables.entries()) {
      this.#entered[at] = variable.get();
      variable.set(values[at]);
    }
    this.#entered = values;
  }
}
