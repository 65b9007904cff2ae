/**
 * What a user owns is recorded under this id, so that a user who is made again under the same name
 * inherits nothing. It is `name:incarnation`, as no name holds a colon. Root's is its name.
 */
export type UserId = string;

export function userIdOf(name: string, incarnation: number | "dropped"): UserId {
  return `${name}:${incarnation}`;
}

export function userNameOf(id: UserId): string {
  return id.split(":")[0];
}
