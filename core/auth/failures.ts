/** When one client's failed logins have used up its attempts. */

export const FAILURE_WINDOW_MS = 60_000;
/** Lower than the next, so that a device with an old password cannot shut out its user. */
export const FAILURES_PER_CREDENTIAL_MAX = 10;
/** Lower than the next, so that guessing at one user does not shut out the others. */
export const FAILURES_PER_USER_MAX = 30;
/** Each costs a password hash, so this bounds what a client can take of the CPU. */
export const FAILURES_PER_CLIENT_MAX = 100;

/** Hashes stand for the texts, which are a stranger's and of any length. */
export interface LoginAttempt {
  readonly user: number;
  readonly credential: number;
  readonly at: number;
}

/** `failures` are oldest first. Zero when `attempt` may be judged now. */
export function loginWaitMs(failures: readonly LoginAttempt[], attempt: LoginAttempt): number {
  const ofUser = failures.filter(({ user }) => user === attempt.user);
  const ofCredential = ofUser.filter(({ credential }) => credential === attempt.credential);
  const untilBelow = (counted: readonly LoginAttempt[], max: number): number =>
    counted.length < max ? 0 : counted[counted.length - max].at + FAILURE_WINDOW_MS - attempt.at;
  return Math.max(
    0,
    untilBelow(ofCredential, FAILURES_PER_CREDENTIAL_MAX),
    untilBelow(ofUser, FAILURES_PER_USER_MAX),
    untilBelow(failures, FAILURES_PER_CLIENT_MAX),
  );
}

export function withFailure(
  failures: readonly LoginAttempt[],
  failure: LoginAttempt,
): LoginAttempt[] {
  return [...failures, failure].slice(-FAILURES_PER_CLIENT_MAX);
}
