package config

import (
	"cmp"
	"net/url"

	"github.com/bufferbridge/bufferbridge/internal/egress"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// namedURL is a URL that a file has the worker call. One of its fields is set.
type namedURL struct {
	text string
	ref  secret.Ref
}

// NamesURL records that the file has the worker call a URL, which is given as text or as a secret.
func (v Value) NamesURL(text string, ref secret.Ref) {
	v.report.urls = append(v.report.urls, namedURL{text: text, ref: ref})
}

// URLs returns the URLs that the schedulers' files have the worker call. It includes those of a file that is refused
// for another key, whose scheduler may still be running. It leaves out a secret that cannot be read.
func (s *Set) URLs(secrets secret.Store) (urls []*url.URL) {
	for _, named := range s.urls {
		resolved, _ := secrets.Resolve(named.ref) // Whatever needs the secret reports that it is missing.
		parsed, err := egress.ParseURL(cmp.Or(named.text, resolved))
		if err == nil {
			urls = append(urls, parsed)
		}
	}
	return urls
}
