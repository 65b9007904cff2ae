import { loadDocument, saveDocument } from "./document.ts";

/** At two bytes a character, this fits a row. */
const PIECE_CHARACTERS = 512 * 1024;

interface Head {
  readonly pieces: number;
  readonly text: string;
}

/** Stores text that may outgrow a row. Short text still costs one row. */
export function saveLongText(storage: DurableObjectStorage, key: string, text: string): void {
  const before = loadDocument<Head>(storage, key)?.pieces ?? 0;
  const pieces = Math.ceil(text.length / PIECE_CHARACTERS);
  const piece = (at: number): string =>
    text.slice(at * PIECE_CHARACTERS, (at + 1) * PIECE_CHARACTERS);
  saveDocument<Head>(storage, key, { pieces, text: piece(0) });
  for (let at = 1; at < Math.max(pieces, before); at++) {
    if (at < pieces) saveDocument(storage, `${key}:${at}`, piece(at));
    else storage.kv.delete(`${key}:${at}`);
  }
}

export function loadLongText(storage: DurableObjectStorage, key: string): string | null {
  const head = loadDocument<Head>(storage, key);
  if (!head) return null;
  let { text } = head;
  for (let at = 1; at < head.pieces; at++) text += loadDocument<string>(storage, `${key}:${at}`);
  return text;
}
