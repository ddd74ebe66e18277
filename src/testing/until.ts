export { until } from '../core/until.ts';
