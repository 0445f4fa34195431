import { LONGEST_TIMER } from "../model/duration.js";

/** Settles as `work` does, or as `onTimeout` does if that comes first. */
export function withTimeLimit<Result>(
  work: Promise<Result>,
  limitMs: number,
  onTimeout: () => Result,
): Promise<Result> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(
      () => {
        try {
          resolve(onTimeout());
        } catch (error) {
          reject(error);
        }
      },
      Math.min(limitMs, LONGEST_TIMER),
    );
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
