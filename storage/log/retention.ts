/** The highest index that nobody needs: it is in files, and every reader has passed it. */
export function safeDeleteIndex(flushedIndex: number, readerIndexes: readonly number[]): number {
  return readerIndexes.reduce((least, index) => Math.min(least, index), flushedIndex);
}
