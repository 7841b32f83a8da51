package telemetry

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/bufferbridge/bufferbridge/starter"
)

var (
	reloads     = counter("config_reloads_total", "Reads of the config files: success, or failure if any had an error.", "result")
	filesValid  = gauge("config_last_reload_successful", "1 if no file had an error the last time.")
	filesInSync = gauge("config_applied", "1 once Temporal matches the valid files, and a worker has accepted them.")
)

// Files registers the metrics of the config files. Give the returned observer to the watcher of those files.
func (m *Metrics) Files() starter.WatchObserver {
	f := new(files)
	m.registry.MustRegister(collector(f.collect))
	return f
}

type files struct {
	mu                  sync.Mutex
	successes, failures int
	valid, settled      bool
}

func (f *files) Loaded(errors []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.valid = len(errors) == 0
	f.settled = false
	if f.valid {
		f.successes++
	} else {
		f.failures++
	}
}

func (f *files) Applied(settled bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.settled = settled
}

func (f *files) collect(out chan<- prometheus.Metric) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.successes+f.failures == 0 {
		return // The files have not been read yet, and a zero would say that they have errors.
	}
	out <- reloads.sample(float64(f.successes), "success")
	out <- reloads.sample(float64(f.failures), "failure")
	out <- filesValid.sample(oneIf(f.valid))
	out <- filesInSync.sample(oneIf(f.settled))
}
