// Package demo scripts what `bufferbridge demo` shows. It only writes files and posts messages, as a user would. The
// production code does the rest, and the messages are counted at the target.
package demo

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/ingress"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
)

// Bounds on Options.Duration.
const (
	Shortest = 10 * time.Second
	Longest  = time.Hour
)

const (
	name                  = "demo"
	firstRate, secondRate = 20, 50
	catchUpRate           = 150
	// slowSpeed is what the API takes while it struggles.
	slowSpeed = 60
)

// Options are the settings of a Story.
type Options struct {
	// Dir is where the config files and the token go.
	Dir      string
	Duration time.Duration
	Out      io.Writer
}

// Story is one run of the demo.
type Story struct {
	Options

	api *api
	// messagesURL and token are the ingress's.
	messagesURL, token string
	// posted has the ids that the ingress has confirmed.
	posted []string

	// The demo's timeline. The first window closes with a backlog left, and the second window clears it. The API
	// struggles for a part of the second window.
	began, opens, changes, closes, reopens, slows, recovers, ends time.Time
}

// New starts the API and writes the first config, which has no window yet.
func New(options Options) (*Story, error) {
	api, err := startAPI()
	if err != nil {
		return nil, err
	}
	s := &Story{Options: options, api: api, token: rand.Text()}
	main := fmt.Sprintf("timezone: UTC\nschedulers:\n  - {name: %s, config_file: scheduler.yml}\n", name)
	return s, errors.Join(s.write("conf.yml", main), s.write("token", s.token), s.save(0))
}

// ConfigPath is the main config file.
func (s *Story) ConfigPath() string { return filepath.Join(s.Dir, "conf.yml") }

// Close stops the API.
func (s *Story) Close() { _ = s.api.server.Close() }

func (s *Story) write(file, text string) error {
	return os.WriteFile(filepath.Join(s.Dir, file), []byte(text), 0o600)
}

// save writes the scheduler's file, with rate as the first window's rate. With a rate of 0 it writes no windows.
func (s *Story) save(rate int) error {
	text := fmt.Sprintf(`source: {type: store}
ingress: {token_ref: "file:token"}
target: {type: http, url: %q}
time_windows:
`, s.api.url)
	window := func(id string, opens, closes time.Time, rate int) {
		text += fmt.Sprintf("  - {id: %s, start: %q, end: %q, overnight: true, rate: %d, burst: %d}\n",
			id, opens.UTC().Format(time.TimeOnly), closes.UTC().Format(time.TimeOnly), rate, rate/10)
	}
	if rate > 0 {
		window("night", s.opens, s.closes, rate)
		window("catch-up", s.reopens, s.ends, catchUpRate)
	}
	return s.write("scheduler.yml", text)
}

// Play runs the demo and prints what happens. It fails if a message was lost or duplicated.
func (s *Story) Play(ctx context.Context, queue taskqueue.Queue, ingressURL string) error {
	s.messagesURL = ingressURL + ingress.Path(name)
	fmt.Fprintf(s.Out, "Ingress   %s, in front of the store\n", s.messagesURL)
	fmt.Fprintf(s.Out, "Target    %s, a small API that counts what it gets\n\n", s.api.url)
	fmt.Fprintln(s.Out, "Waiting for the scheduler to prepare its buffer.")
	for !s.status(ctx, queue).Prepared {
		if !sleepUntil(ctx, time.Now().Add(200*time.Millisecond)) {
			return nil
		}
	}

	s.began = time.Now().Truncate(time.Second).Add(time.Second)
	after := func(part float64) time.Time {
		return s.began.Add(time.Duration(part * float64(s.Duration)).Round(time.Second))
	}
	s.opens = after(0.1)
	s.changes = after(0.2)
	s.closes = after(0.35)
	s.reopens = after(0.42)
	s.slows = after(0.52)
	s.recovers = after(0.68)
	s.ends = after(1)
	if err := s.save(firstRate); err != nil {
		return err
	}
	if err := s.watch(ctx, queue); err != nil && ctx.Err() == nil {
		return err
	}
	return s.report(context.WithoutCancel(ctx))
}

// backlog returns how many messages to post: more than can be sent before the API recovers, and well under what can be
// sent by the end.
func (s *Story) backlog() int {
	return int(s.changes.Sub(s.opens).Seconds()*firstRate + s.closes.Sub(s.changes).Seconds()*secondRate +
		s.slows.Sub(s.reopens).Seconds()*catchUpRate + s.ends.Sub(s.slows).Seconds()*slowSpeed)
}

// post sends batches of orders to the ingress.
func (s *Story) post(ctx context.Context, upTo int) error {
	for len(s.posted) < upTo {
		var batch strings.Builder
		for n := len(s.posted); n < min(upTo, len(s.posted)+100); n++ {
			fmt.Fprintf(&batch, `{"body": {"order": %d}}`+"\n", n+1)
		}
		answer, err := call[struct{ Messages []driver.Acceptance }](ctx, s, http.MethodPost, "/batch", batch.String())
		if err != nil {
			return err
		}
		for _, accepted := range answer.Messages {
			s.posted = append(s.posted, accepted.ID)
		}
	}
	return nil
}

func call[Answer any](ctx context.Context, s *Story, method, path, body string) (answer Answer, _ error) {
	request, err := http.NewRequestWithContext(ctx, method, s.messagesURL+path, strings.NewReader(body))
	if err != nil {
		return answer, err
	}
	request.Header.Set("Authorization", "Bearer "+s.token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return answer, fmt.Errorf("the ingress answered %s", response.Status)
	}
	return answer, json.NewDecoder(response.Body).Decode(&answer)
}

func (s *Story) report(ctx context.Context) error {
	var delivered, buffered, lost, duplicated int
	for _, id := range s.posted {
		// The store is asked before the API's count is read, so that a message in flight is never missed.
		waits := s.api.copiesOf(id) == 0 && s.stillWaits(ctx, id)
		switch copies := s.api.copiesOf(id); {
		case copies > 0:
			delivered++
			duplicated += copies - 1
		case waits:
			buffered++
		default:
			lost++
		}
	}
	fmt.Fprintf(s.Out, "\nCounted at the target: published %d, delivered %d, lost %d, duplicated %d.\n", len(s.posted), delivered, lost, duplicated)
	if buffered > 0 {
		fmt.Fprintf(s.Out, "%d still wait in the buffer for the next window.\n", buffered)
	}
	if lost > 0 || duplicated > 0 {
		return fmt.Errorf("%d messages were lost and %d duplicated", lost, duplicated)
	}
	return nil
}

func (s *Story) stillWaits(ctx context.Context, id string) bool {
	standing, err := call[driver.Standing](ctx, s, http.MethodGet, "/"+id, "")
	return err == nil && (standing.State == broker.Waiting || standing.State == broker.Sending || standing.State == broker.Deferred)
}

// status returns the scheduler's status, which is empty until the workflow has started.
func (*Story) status(ctx context.Context, queue taskqueue.Queue) status.Scheduler {
	statuses, err := status.Ask(ctx, queue, name)
	if err != nil {
		return status.Scheduler{}
	}
	return statuses[0]
}

func sleepUntil(ctx context.Context, t time.Time) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(time.Until(t)):
		return true
	}
}
