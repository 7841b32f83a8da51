// Package desk has the routes by which the status page acts, and reads messages. It turns them into calls of package
// control, as the commands do.
//
// Every route is a POST of JSON, even one that only reads, so that no key is in a URL.
package desk

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/control"
	"github.com/bufferbridge/bufferbridge/internal/inspect"
	"github.com/bufferbridge/bufferbridge/internal/server/login"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
)

// Desk is safe for concurrent use, once its fields are set.
type Desk struct {
	// Queue fails while Temporal has not been reached.
	Queue   func() (taskqueue.Queue, error)
	Clients *driver.Clients
	// Worker has the secrets, and the way to the rules' counts.
	Worker connect.Options
	Log    *slog.Logger

	censuses scans[inspect.Letters]
	letters  scans[opened]
	plans    scans[plan]
	searches scans[findings]
}

// Route adds the desk's routes, each with the role that it needs.
func (d *Desk) Route(mux *http.ServeMux, gate *login.Gate) {
	mux.Handle("POST /desk/letters", gate.Require(login.Viewer, serveJSON(d.listLetters)))
	mux.Handle("POST /desk/letter", gate.Require(login.Operator, serveJSON(d.openLetter)))
	mux.Handle("POST /desk/find", gate.Require(login.Operator, serveJSON(d.find)))
	mux.Handle("POST /desk/keys", gate.Require(login.Operator, serveJSON(d.listKeys)))
	mux.Handle("POST /desk/plan", gate.Require(login.Operator, serveJSON(d.plan)))
	mux.Handle("POST /desk/do", gate.Require(login.Operator, serveJSON(d.do)))
}

// reply has one of its fields.
type reply[T any] struct {
	Value *T     `json:"value,omitempty"`
	Error string `json:"error,omitempty"`
	// Pending asks for the same request again. It says how far the work has come.
	Pending string `json:"pending,omitempty"`
}

const longestRequest = 64 << 10

func serveJSON[In, Out any](serve func(context.Context, login.User, In) (Out, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var in In
		decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, longestRequest))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&in); err != nil {
			http.Error(w, "the request cannot be read: "+err.Error(), http.StatusBadRequest)
			return
		}
		out, err := serve(r.Context(), login.UserOf(r), in)
		answer := reply[Out]{Value: &out}
		if progress, ok := errors.AsType[pendingError](err); ok {
			answer = reply[Out]{Pending: progress.Error()}
		} else if err != nil {
			answer = reply[Out]{Error: err.Error()}
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer) // An error only means that the user has left.
	})
}

// ask returns a scheduler's status, with its config if a worker has answered.
func (d *Desk) ask(ctx context.Context, name string) (status.Scheduler, error) {
	queue, err := d.Queue()
	if err != nil {
		return status.Scheduler{}, err
	}
	return status.AskWithConfig(ctx, queue, name)
}

// withSubject calls use with the named scheduler's buffer.
func withSubject[T any](ctx context.Context, d *Desk, name string, use func(control.Subject) (T, error)) (none T, _ error) {
	s, err := d.ask(ctx, name)
	if err != nil {
		return none, err
	}
	if s.Config == nil {
		return none, fmt.Errorf("no worker has told which buffer this scheduler has; its state is %q", s.State)
	}
	subject, err := control.NewSubject(ctx, s, d.Clients, d.Worker.Secrets)
	if err != nil {
		return none, err
	}
	defer subject.Source.Close()
	return use(subject)
}

func clockOf(s status.Scheduler) status.Clock { return status.NewClock(s.Timezone, time.Now()) }
