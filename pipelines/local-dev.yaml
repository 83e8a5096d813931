checkpoint: {store: none}
sources:
  changes: {type: generate, count: 5}
sinks:
  console: {type: print, inputs: [changes]}
