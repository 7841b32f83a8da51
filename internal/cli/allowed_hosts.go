package cli

import (
	"fmt"
	"net/url"

	"github.com/bufferbridge/bufferbridge/internal/egress"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/starter"
)

func (a *app) readAllowedHosts() (err error) {
	a.allowed, err = egress.Parse(a.allowHTTP)
	if err != nil {
		return fmt.Errorf("--allow-http: %w", err)
	}
	return nil
}

// hostsInFiles returns the hosts that the config files name. They stand in for --allow-http where a command has files
// to trust. A config that comes from Temporal is not trusted: whoever can signal could have a secret sent to any host.
func (a *app) hostsInFiles(secrets secret.Store) *egress.NamedHosts {
	return egress.NewNamedHosts(func() []*url.URL {
		set, err := a.load(offline)
		if err != nil {
			return nil
		}
		return set.URLs(secrets)
	})
}

// hostsWatcher learns the hosts of each version of the files before it is applied. By the time that a window opens, the
// files may be past reading.
type hostsWatcher struct {
	starter.WatchObserver
	hosts *egress.NamedHosts
}

func (w hostsWatcher) Loaded(errors []string) {
	w.hosts.Refresh()
	w.WatchObserver.Loaded(errors)
}
