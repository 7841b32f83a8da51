// Package probe takes the readings for backpressure that come over HTTP: a health check, and a Prometheus query.
//
// None of its errors contains the URL or a header, since errors go to logs and to Temporal.
package probe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/egress"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// Probe calls the URL of one backpressure entry. It reads the entry's secrets for each call, so that a missing one is
// an error like any other, and a rotation needs no restart.
type Probe struct {
	Entry   config.Backpressure
	Secrets secret.Store
	Egress  egress.Policy
}

// maxAnswerBytes is far more than one series needs.
const maxAnswerBytes = 1 << 20

// Health returns the status code with which the URL answers a GET.
func (p Probe) Health(ctx context.Context) (status int, err error) {
	endpoint, err := p.url()
	if err != nil {
		return 0, err
	}
	status, _, err = p.get(ctx, endpoint, 0)
	return status, err
}

func (p Probe) url() (*url.URL, error) {
	if p.Entry.URLRef == "" {
		return egress.ParseURL(p.Entry.URL)
	}
	text, err := p.Secrets.Resolve(p.Entry.URLRef)
	if err != nil {
		return nil, err
	}
	return egress.ParseURL(text)
}

// get makes one request, and returns the first bytes of the answer. It follows no redirect, because a login page would
// pass for good health.
func (p Probe) get(ctx context.Context, endpoint *url.URL, mostBytes int64) (status int, body []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, endpoint.String(), nil)
	if err != nil {
		return 0, nil, errors.New("the URL is not valid")
	}
	for name, ref := range p.Entry.HeaderRefs {
		value, err := p.Secrets.Resolve(ref)
		if err != nil {
			return 0, nil, fmt.Errorf("header %s: %w", name, err)
		}
		request.Header.Set(name, value)
	}
	credentials, err := secret.ResolveCredentials(p.Secrets, "", p.Entry.TLS)
	if err != nil {
		return 0, nil, err
	}
	// Each call has a new connection, so that a health check also shows whether the server still accepts any.
	transport := &http.Transport{
		DialContext: p.Egress.DialContext, TLSClientConfig: credentials.TLS, TLSHandshakeTimeout: 10 * time.Second,
		DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10,
	}
	answer, err := transport.RoundTrip(request)
	if err != nil {
		return 0, nil, egress.Unreachable(err)
	}
	defer answer.Body.Close()
	body, err = io.ReadAll(io.LimitReader(answer.Body, mostBytes))
	if err != nil {
		return 0, nil, egress.Unreachable(err)
	}
	return answer.StatusCode, body, nil
}
