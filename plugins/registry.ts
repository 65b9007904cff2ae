import { closestTo } from "../core/attributes/reader.ts";
import { fail, quoted } from "../core/errors.ts";

/** What the factory of every sink, processor and discoverer has. */
export interface PluginFactory {
  /** What attributes call it, matched without regard to case. */
  readonly identifier: string;
  readonly aliases?: readonly string[];
  /** The implementation's own name, to tell apart two that claim one identifier. */
  readonly name?: string;
}

export interface Registry<Factory> {
  /** In the order registered. */
  readonly factories: readonly Factory[];
  /** Refuses an unknown identifier, listing the known ones. `key` is the attribute that gave it. */
  get(identifier: string, key?: string): Factory;
}

/** Call it at the top of a module, so that a clash stops the Worker from starting. */
export function createRegistry<Factory extends PluginFactory>(
  kind: string,
  factories: readonly Factory[],
): Registry<Factory> {
  const describe = (at: number): string =>
    `${quoted(factories[at].name ?? factories[at].identifier)} (number ${at + 1} in the list)`;
  const positions = new Map<string, number>();
  factories.forEach((factory, at) => {
    for (const identifier of [factory.identifier, ...(factory.aliases ?? [])]) {
      const other = positions.get(identifier.toLowerCase()) ?? at;
      if (other !== at) {
        throw new Error(
          `The ${kind} identifier ${quoted(identifier)} is claimed by both ${describe(other)} and ${describe(at)}. Rename one.`,
        );
      }
      positions.set(identifier.toLowerCase(), at);
    }
  });

  return {
    factories,
    get(identifier, key) {
      const at = positions.get(identifier.trim().toLowerCase());
      if (at !== undefined) return factories[at];
      const known = factories.map((factory) => factory.identifier).sort();
      const meant = closestTo(identifier, known);
      const where = key === undefined ? "" : ` in the attribute ${quoted(key)}`;
      const hint = meant === null ? "" : ` Did you mean ${quoted(meant)}?`;
      fail(
        "INVALID_ATTRIBUTE",
        `The ${kind} ${quoted(identifier)}${where} is unknown. The known ones are ${known.join(", ")}.${hint}`,
        key === undefined ? undefined : { key },
      );
    },
  };
}
