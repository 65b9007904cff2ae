/** The words in which a Thrift message is declared, and the TypeScript type that each stands for. */

type Shape =
  | { readonly kind: "bool" | "i8" | "i16" | "i32" | "i64" | "string" | "binary" }
  | { readonly kind: "list" | "map"; readonly item: Type }
  | { readonly kind: "struct"; readonly fields: Fields };

/** `value` is never set. It only carries `T`. */
export type Type<T = unknown> = Shape & { readonly value?: T };
export type ValueOf<T extends Type> = Exclude<T["value"], undefined>;

export interface Field<T = unknown, Required extends boolean = boolean> {
  readonly id: number;
  readonly type: Type<T>;
  readonly isRequired: Required;
}

export type Fields = Readonly<Record<string, Field>>;

type Members<F extends Fields> = {
  readonly [K in keyof F as F[K]["isRequired"] extends true ? K : never]: ValueOf<F[K]["type"]>;
} & {
  readonly [K in keyof F as F[K]["isRequired"] extends true ? never : K]?: ValueOf<F[K]["type"]>;
};

export const BOOL: Type<boolean> = { kind: "bool" };
export const I8: Type<number> = { kind: "i8" };
export const I16: Type<number> = { kind: "i16" };
export const I32: Type<number> = { kind: "i32" };
export const I64: Type<bigint> = { kind: "i64" };
export const STRING: Type<string> = { kind: "string" };
export const BINARY: Type<Uint8Array> = { kind: "binary" };

export function list<T>(item: Type<T>): Type<readonly T[]> {
  return { kind: "list", item };
}

/** Every map of IoTDB's service has strings for keys. */
export function map<T>(item: Type<T>): Type<Readonly<Record<string, T>>> {
  return { kind: "map", item };
}

export function struct<F extends Fields>(fields: F): Type<Members<F>> {
  return { kind: "struct", fields };
}

export function required<T>(id: number, type: Type<T>): Field<T, true> {
  return { id, type, isRequired: true };
}

export function optional<T>(id: number, type: Type<T>): Field<T, false> {
  return { id, type, isRequired: false };
}
