export { EventRecorder, type EventRecorderOptions } from './recorder.ts';
