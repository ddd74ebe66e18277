/** Milliseconds on the system's monotonic clock, which all processes share. */
export const sharedNow = (): number => Number(process.hrtime.bigint() / 1000n) / 1000;
