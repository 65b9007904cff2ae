const specimens: object[] = [];

/**
 * Keeps empty instances of classes that hot loops work on. V8 forgets a class's layout when a full
 * collection finds no instance of it, and throws away all code that was compiled for that layout.
 * Between two writes none is alive, and large buffers bring a full collection about once a second.
 */
export function keepShapes(...instances: readonly object[]): void {
  specimens.push(...instances);
}
