# Temporal's dynamic configuration. sealflow works without it, and is faster with it.
system.enableActivityEagerExecution: [{ value: true }]
history.transferProcessorMaxPollRPS: [{ value: 1000 }]
history.timerProcessorMaxPollRPS: [{ value: 1000 }]
matching.numTaskqueueReadPartitions: [{ value: 1 }]
matching.numTaskqueueWritePartitions: [{ value: 1 }]
matching.enableFairness: [{ value: true }]
matching.enableMigration: [{ value: true }]
frontend.enableServerVersionCheck: [{ value: false }]
