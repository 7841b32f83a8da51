// Package ingress takes messages over HTTP, and answers 202 once their buffer has confirmed them. It needs only the
// config's files and the buffers, and so works while Temporal is down. openapi.yaml describes its routes.
package ingress

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/config/load"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

//go:embed openapi.yaml
var openAPI []byte

// bufferTimeout is how long a request waits for its buffer.
const bufferTimeout = 15 * time.Second

// Options are what an Ingress needs.
type Options struct {
	Clients *driver.Clients
	Secrets secret.Store
	// Observe is called for each answer about a scheduler that has an ingress.
	Observe func(Answer)
	Log     *slog.Logger
}

// Answer is what became of one request.
type Answer struct {
	Scheduler       string
	Status          int
	Stored, Repeats int
}

// Ingress is an http.Handler. It must be closed.
type Ingress struct {
	Options
	http.Handler

	// doors has a door for each scheduler that has an ingress, and nil for each whose file has never been valid.
	doors   atomic.Pointer[map[string]*door]
	memory  memory
	closing sync.WaitGroup
}

// New returns an ingress for no scheduler.
func New(options Options) *Ingress {
	in := &Ingress{Options: options}
	in.doors.Store(new(map[string]*door))
	const messages = "/v1/schedulers/{name}/messages"
	routes := http.NewServeMux()
	routes.Handle("POST "+messages, in.handle((*exchange).postOne))
	routes.Handle("POST "+messages+"/batch", in.handle((*exchange).postBatch))
	routes.Handle("GET "+messages+"/{id}", in.handle((*exchange).get))
	routes.Handle("DELETE "+messages+"/{id}", in.handle((*exchange).cancel))
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.HandleFunc("GET /openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write(openAPI) // The client has gone.
	})
	routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		refuse(codeNoRoute, "POST to /v1/schedulers/NAME/messages; /openapi.yaml has the other routes").write(w)
	})
	in.Handler = routes
	return in
}

// Path is where a scheduler's messages are posted.
func Path(scheduler string) string {
	return "/v1/schedulers/" + url.PathEscape(scheduler) + "/messages"
}

// Update makes the ingress match the files, and reports whether any scheduler has one. It is not called concurrently.
func (in *Ingress) Update(set *load.Set) (needed bool) {
	before := *in.doors.Load()
	doors := make(map[string]*door)
	for _, entry := range set.Entries {
		switch s := entry.Running(); {
		case s == nil && entry.Enabled:
			doors[entry.Name] = nil
		case s == nil || s.Ingress == nil:
		case before[s.Name].serves(s):
			doors[s.Name] = before[s.Name]
		default:
			doors[s.Name] = &door{in: in, config: s}
			_ = doors[s.Name].use(func(*connection) error { return nil }) // A missing secret is logged now, and not at the first request.
		}
		needed = needed || doors[entry.Name] != nil
	}
	in.doors.Store(&doors)
	for name, old := range before {
		if old != nil && old != doors[name] {
			old.close()
		}
	}
	return needed
}

// Close waits for the requests in progress, and closes the buffers.
func (in *Ingress) Close() {
	in.Update(new(load.Set))
	in.closing.Wait()
}

// exchange is one request about a scheduler.
type exchange struct {
	*connection
	w      http.ResponseWriter
	r      *http.Request
	answer Answer
	memory *memory
	// body is nil until the body is read.
	body *countedReader
}

func (in *Ingress) handle(serve func(*exchange) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		name := r.PathValue("name")
		d, listed := (*in.doors.Load())[name]
		switch {
		case !listed:
			refuse(codeNoScheduler, "no scheduler of this name is enabled and has an ingress; if one should, see `bufferbridge validate`").write(w)
			return
		case d == nil:
			refuse(codeUnavailable, "this scheduler's file has errors").write(w)
			return
		}
		e := &exchange{w: w, r: r, answer: Answer{Scheduler: name}, memory: &in.memory}
		defer func() { e.body.release() }()
		err := d.use(func(c *connection) error {
			e.connection = c
			return serve(e)
		})
		if err != nil {
			e.answer.Status = in.problemOf(err, name, r).write(w)
		}
		in.Observe(e.answer)
	}
}

func (e *exchange) postOne() error {
	body, signedID, err := e.readAuthenticated(int64(e.settings.MaxBody))
	if err != nil {
		return err
	}
	offer, err := offerInRequest(e.r.Header, body)
	if err != nil {
		return err
	}
	accepted, err := e.accept([]driver.Offer{offer}, signedID)
	if err != nil {
		return err
	}
	if e.inbox != nil {
		e.w.Header().Set("Location", Path(e.answer.Scheduler)+"/"+accepted[0].ID)
	}
	return reply(e, http.StatusAccepted, accepted[0])
}

type batchAnswer struct {
	Messages []driver.Acceptance `json:"messages"`
}

func (e *exchange) postBatch() error {
	body, signedID, err := e.readAuthenticated(config.LargestRequest)
	if err != nil {
		return err
	}
	offers, err := offersInBatch(e.r.Header, body)
	if err != nil {
		return err
	}
	accepted, err := e.accept(offers, signedID)
	if err != nil {
		return err
	}
	return reply(e, http.StatusAccepted, batchAnswer{accepted})
}

// accept completes the offers with the scheduler's settings, and stores them.
func (e *exchange) accept(offers []driver.Offer, signedID string) ([]driver.Acceptance, error) {
	for i := range offers {
		if err := e.complete(&offers[i], e.r.Header, keyAt(signedID, i)); err != nil {
			return nil, err.about(i, len(offers))
		}
	}
	ctx, cancel := context.WithTimeout(e.r.Context(), bufferTimeout)
	defer cancel()
	accepted, err := e.store(ctx, offers)
	for _, a := range accepted {
		if a.Repeat {
			e.answer.Repeats++
		} else {
			e.answer.Stored++
		}
	}
	return accepted, err
}

func (e *exchange) get() error {
	standing, err := e.ask(driver.Inbox.Lookup)
	if err != nil {
		return err
	}
	return reply(e, http.StatusOK, standing)
}

func (e *exchange) cancel() error {
	standing, err := e.ask(driver.Inbox.Cancel)
	switch {
	case err != nil:
		return err
	case standing.State != broker.Cancelled:
		return refuse(codeTooLate, "only a message that waits can be cancelled, and this one is %s", standing.State)
	default:
		return reply(e, http.StatusOK, standing)
	}
}

// ask calls the inbox about the request's message.
func (e *exchange) ask(call func(driver.Inbox, context.Context, string) (driver.Standing, error)) (driver.Standing, error) {
	if err := e.credentials.checkToken(e.r.Header); err != nil {
		return driver.Standing{}, err
	}
	if e.inbox == nil {
		return driver.Standing{}, e.unsupported("look up or cancel a message")
	}
	ctx, cancel := context.WithTimeout(e.r.Context(), bufferTimeout)
	defer cancel()
	return call(e.inbox, ctx, e.r.PathValue("id"))
}

func reply[T driver.Acceptance | batchAnswer | driver.Standing](e *exchange, status int, body T) error {
	e.answer.Status = status
	e.w.Header().Set("Content-Type", "application/json")
	e.w.WriteHeader(status)
	_ = json.NewEncoder(e.w).Encode(body) // The client has gone.
	return nil
}
