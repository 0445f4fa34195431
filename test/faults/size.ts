/** `npm run faults` runs these suites at full size; `npm test` runs their short form. */
export const isFull = process.env.SALLYPORT_FAULTS === "full";
export const SEED = Number(process.env.SALLYPORT_SEED ?? 20_260_302);

/** A small seeded generator of numbers from 0 up to 1. */
export function randomFrom(seed: number) {
  let state = seed % 2_147_483_647 || 1;
  return () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
}
