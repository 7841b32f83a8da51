package webhook

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func sinkTo(t *testing.T, url string, options Options) *Sink {
	options.URL = url
	sink, err := NewSink(options)
	require.NoError(t, err)
	t.Cleanup(func() { _ = sink.Close() })
	return sink
}

func sinkToVendor(t *testing.T, vendor *testenv.Vendor, options Options) (*Sink, *testenv.Endpoint) {
	endpoint := vendor.Start(t)
	return sinkTo(t, endpoint.URL("send"), options), endpoint
}

func numbered(i int) broker.Message { return broker.Message{ID: fmt.Sprint(i), Body: []byte("x")} }

// The timeout is longer than a test may take.
func TestAnAnswerThatNeverEndsIsNotWaitedFor(t *testing.T) {
	vendor := &testenv.Vendor{Manners: testenv.NeverEnds}
	vendor.SetBalance(1)
	sink, _ := sinkToVendor(t, vendor, Options{Timeout: time.Hour})
	require.NoError(t, send(t, sink, numbered(1)))
	require.ErrorIs(t, send(t, sink, numbered(2)), broker.ErrUnconfirmed)

	for answer, want := range map[string]string{
		"200 OK\r\n\r\n": "done", "200 OK\r\n\r\nsent": "done", "422 No\r\n\r\n{": "refused",
		"200 OK\r\nContent-Length: 99\r\n\r\n{}":                    "done",
		"200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nsent\r\n": "done",
	} {
		e := startEndpoint(t, func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 "+answer)
			_, _ = io.Copy(io.Discard, conn)
		})
		require.Equal(t, want, meaning(send(t, e.sink(t, Options{Timeout: time.Hour}), numbered(1))), answer)
	}
}

func TestAnEndpointThatHangsUpGetsFreshConnections(t *testing.T) {
	const messages = 200
	sink, endpoint := sinkToVendor(t, &testenv.Vendor{Manners: testenv.HangsUp}, Options{})
	failures := 0
	for i := 0; i < messages; {
		err := send(t, sink, numbered(i))
		if err == nil {
			i++
			continue
		}
		require.ErrorIs(t, err, broker.ErrUnavailable)
		failures++
		require.LessOrEqual(t, failures, 3, "one for each spell")
	}
	require.Equal(t, messages, endpoint.Count(t, "send"))
}

func TestSpellsOfFreshConnectionsGrowOnlyWhileTheyHelp(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		c := newConnections(Options{})
		spellAfter := func(calm time.Duration) time.Duration {
			time.Sleep(time.Until(c.freshUntil) + calm)
			require.Same(t, c.kept, c.transport())
			c.keptOneBroke()
			c.keptOneBroke() // Others break with it.
			require.Same(t, c.fresh, c.transport())
			return time.Until(c.freshUntil)
		}
		c.keptOneBroke()
		require.Equal(t, 16*time.Second, spellAfter(0))
		require.Equal(t, 128*time.Second, spellAfter(time.Second))
		require.Equal(t, longestSpell, spellAfter(0))
		require.Equal(t, shortestSpell, spellAfter(time.Minute))
		c.freshOneBroke()
		require.Equal(t, shortestSpell, spellAfter(0))
	})
}

func TestABodyAfterA204ReachesNoLog(t *testing.T) {
	var logged bytes.Buffer
	former := log.Writer()
	log.SetOutput(&logged)
	t.Cleanup(func() { log.SetOutput(former) })

	vendor := &testenv.Vendor{Manners: testenv.BodyAfterNoContent}
	endpoint, closed := testenv.StartEndpoint(t), make(chan struct{})
	endpoint.Follow(func(w http.ResponseWriter, r *http.Request, store func()) {
		vendor.Script(w, r, store)
		close(closed) // Go logs before it closes the connection.
	})
	require.NoError(t, send(t, sinkTo(t, endpoint.URL("send"), Options{}), numbered(1)))
	<-closed
	log.Print("another line")
	require.Equal(t, 1, strings.Count(logged.String(), "\n"), logged.String())
}

func TestAKeyThatTheVendorKnowsCanConfirm(t *testing.T) {
	vendor := &testenv.Vendor{Repeats: testenv.AnswersConflict}
	sink, endpoint := sinkToVendor(t, vendor, Options{})
	require.NoError(t, send(t, sink, numbered(1)))
	require.ErrorContains(t, send(t, sink, numbered(1)), "set confirm_on: [409]")
	confirming := sinkTo(t, endpoint.URL("send"), Options{Statuses: &Statuses{Confirm: []int{http.StatusConflict}}})
	require.NoError(t, send(t, confirming, numbered(1)))
	require.Equal(t, 1, endpoint.Count(t, "send"))
}

func TestNginxEndsItsHTTP2Connections(t *testing.T) {
	const messages = 500
	endpoint := testenv.StartEndpoint(t)
	nginx, trust := testenv.StartHTTP2Nginx(t, endpoint, 100)
	sink := sinkTo(t, "https://"+nginx.Address+"/send", Options{TLS: trust})
	var (
		senders  errgroup.Group
		failures atomic.Int64
	)
	senders.SetLimit(16)
	for i := range messages {
		senders.Go(func() error {
			_, err := sink.Send(t.Context(), new(numbered(i)))
			if err != nil {
				failures.Add(1)
			}
			return err
		})
	}
	err := senders.Wait()
	require.NoError(t, err, "%d failures", failures.Load())
	require.Equal(t, messages, endpoint.Count(t, "send"))
}

func TestLongPropertiesAreNamedAsTheCause(t *testing.T) {
	long := broker.Message{Body: []byte("x"), Headers: []broker.Header{{Name: "note", Value: bytes.Repeat([]byte("a"), 13<<10)}}}
	requireBlamed := func(t *testing.T, sink *Sink) error {
		require.NoError(t, send(t, sink, numbered(1)))
		err := send(t, sink, long)
		require.ErrorContains(t, err, "send_properties")
		require.NotErrorIs(t, err, broker.ErrUnavailable)
		return err
	}
	for name, http2 := range map[string]bool{"Go, HTTP/1": false, "Go, HTTP/2": true} {
		t.Run(name, func(t *testing.T) {
			e := newEndpoint(t, accept)
			e.EnableHTTP2 = http2
			e.Config.MaxHeaderBytes = 1 << 10
			e.StartTLS()
			trust := e.Client().Transport.(*http.Transport).TLSClientConfig
			require.ErrorIs(t, requireBlamed(t, e.sink(t, Options{TLS: trust})), broker.ErrRefused)
		})
	}
	t.Run("nginx, HTTP/1", func(t *testing.T) {
		endpoint := testenv.StartEndpoint(t)
		testenv.StartNginx(t, endpoint, 1000, "")
		require.ErrorIs(t, requireBlamed(t, sinkTo(t, endpoint.URL("send"), Options{})), broker.ErrRefused)
	})
	t.Run("nginx, HTTP/2", func(t *testing.T) {
		nginx, trust := testenv.StartHTTP2Nginx(t, testenv.StartEndpoint(t), 100)
		t.Log(requireBlamed(t, sinkTo(t, "https://"+nginx.Address+"/send", Options{TLS: trust})))
	})
}
