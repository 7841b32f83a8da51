package nsq

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/conformance"
	"github.com/bufferbridge/bufferbridge/broker/nsq/internal/nsqhttp"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// buffer is a new topic and a channel.
type buffer struct {
	SourceOptions
	cluster *testenv.NSQCluster
	t       *testing.T
}

func newBuffer(t *testing.T, c *testenv.NSQCluster) *buffer {
	t.Helper()
	b := &buffer{t: t, cluster: c, SourceOptions: SourceOptions{
		Endpoint: Endpoint{Lookupd: c.Lookupd}, Topic: c.Topic(t, false), Envelope: true,
		Channel: "bridge", MessageTimeout: 4 * time.Second, DeadLetterTopic: c.Topic(t, false), Log: slog.New(slog.DiscardHandler),
	}}
	c.Pin(t, b.Topic, b.Channel)
	return b
}

func (b *buffer) open() *Source {
	source := NewSource(b.SourceOptions)
	b.t.Cleanup(func() { _ = source.Close() })
	require.NoError(b.t, source.Open(b.t.Context()))
	return source
}

func (b *buffer) sink() *Sink {
	sink := NewSink(b.SourceOptions.sink())
	b.t.Cleanup(func() { _ = sink.Close() })
	require.NoError(b.t, sink.Open(b.t.Context()))
	return sink
}

func (b *buffer) send(sink *Sink, n int) {
	for i := range n {
		_, err := sink.Send(b.t.Context(), &broker.Message{Body: fmt.Append(nil, i)})
		require.NoError(b.t, err)
	}
}

// flight is the first nsqd's count of messages in flight, and its clients' RDY.
func (b *buffer) flight() string {
	var stats struct {
		Topics []struct {
			Channels []struct {
				InFlight int `json:"in_flight_count"`
				Clients  []struct {
					Ready int `json:"ready_count"`
				}
			}
		}
	}
	require.NoError(b.t, json.Unmarshal([]byte(testenv.Ask(b.t, http.MethodGet, b.cluster.Nodes[0].HTTP, "/stats?format=json&topic="+b.Topic)), &stats))
	return fmt.Sprint(stats.Topics[0].Channels[0])
}

func (b *buffer) awaitFlight(want string) {
	b.t.Helper()
	testenv.Eventually(b.t, "in flight and RDY are "+want, func() bool { return b.flight() == want })
}

func TestConformance(t *testing.T) {
	t.Parallel()
	c := testenv.StartNSQ(t, 2)
	conformance.Run(t, func(t *testing.T, _ bool) conformance.Topic {
		b := newBuffer(t, c)
		return conformance.Topic{
			Sink: b.sink(), Lease: b.MessageTimeout, NoOrder: true, DeadLetters: func() int { return c.Count(t, b.DeadLetterTopic) },
			AddSideTopics: func() (string, string) {
				b.DivertTopics = []string{c.Topic(t, false)}
				c.Pin(t, b.DeadLetterTopic, b.Channel)
				c.Pin(t, b.DeadLetterTopic, "reader")
				return b.DeadLetterTopic, b.DivertTopics[0]
			},
			OpenSideTopic: func(name string) broker.Source {
				reader := buffer{t: t, SourceOptions: SourceOptions{Endpoint: b.Endpoint, Topic: name, Channel: "reader", Envelope: true, Log: b.Log}}
				return reader.open()
			},
			Open: func() (broker.Source, func()) {
				source := b.open()
				return source, func() { require.NoError(t, source.Close()) }
			},
		}
	})
}

func TestRDYFollowsWhatIsAsked(t *testing.T) {
	t.Parallel()
	b := newBuffer(t, testenv.StartNSQ(t, 1))
	b.send(b.sink(), 20)
	source := b.open()
	require.Equal(t, "{0 [{0}]}", b.flight())
	conformance.Receive(t, source, 3)
	b.awaitFlight("{3 [{3}]}")

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, _ = source.Receive(ended, 3)
	b.awaitFlight("{3 [{0}]}")
	require.NoError(t, source.Close())
	b.awaitFlight("{0 []}")
}

func TestNoNumberOfAttemptsAndNoLengthOfWaitDropsAMessage(t *testing.T) {
	t.Parallel()
	b := newBuffer(t, testenv.StartNSQ(t, 1, "--max-req-timeout", "10ms"))
	b.send(b.sink(), 1)
	source := b.open()
	for attempt := 1; attempt <= 30; attempt++ {
		d := conformance.Receive(t, source, 1)[0]
		require.Equal(t, attempt, d.Attempt)
		require.NoError(t, source.Defer(t.Context(), d, time.Now().Add(72*time.Hour)))
	}
}

func TestAMessageIsRequeuedBeforeMaxMsgTimeout(t *testing.T) {
	t.Parallel()
	b := newBuffer(t, testenv.StartNSQ(t, 1))
	b.send(b.sink(), 1)
	source := b.open()
	first := conformance.Receive(t, source, 1)[0]
	source.mu.Lock()
	source.held[first].since = time.Now().Add(-longestLease)
	source.mu.Unlock()
	second := conformance.Receive(t, source, 1)[0]
	require.Equal(t, first.ID, second.ID)
	require.True(t, source.Expired(first))
	require.NoError(t, source.Defer(t.Context(), first, time.Now().Add(time.Hour)))
	require.Equal(t, []error{nil}, source.Ack(t.Context(), []*broker.Delivery{second}))
	require.NoError(t, source.Close())
	stats, err := nsqhttp.Cluster{Lookupd: b.cluster.Lookupd}.Inspect(t.Context(), b.Topic, b.Channel)
	require.NoError(t, err)
	require.Zero(t, stats.Waiting)
}

func TestPublishingFailsOverAndAnNSQDThatReturnsIsReadAgain(t *testing.T) {
	t.Parallel()
	c := testenv.StartNSQ(t, 2)
	for _, endpoint := range []Endpoint{{Lookupd: testenv.FreeAddress(t) + "," + c.Lookupd}, {Address: c.Nodes[0].TCP + "," + c.Nodes[1].TCP}} {
		b := newBuffer(t, c)
		b.Endpoint = endpoint
		sink, source := b.sink(), b.open()
		b.send(sink, 10)
		c.Nodes[0].Stop(t)
		b.send(sink, 10)
		c.Nodes[1].Stop(t)
		_, err := sink.Send(t.Context(), &broker.Message{Body: []byte("x")})
		require.ErrorIs(t, err, broker.ErrUnavailable)
		testenv.Eventually(t, "the source tells of it", func() bool {
			_, err := source.Receive(t.Context(), 1)
			return err != nil
		})
		for _, d := range c.Nodes {
			d.Start(t)
		}
		got := 0
		testenv.Eventually(t, "all have come", func() bool {
			deliveries, _ := source.Receive(t.Context(), 20)
			got += len(deliveries)
			return got == 20
		})
	}
}

func TestATombstonedNSQDIsReadAndNotWritten(t *testing.T) {
	t.Parallel()
	c := testenv.StartNSQ(t, 2)
	b := newBuffer(t, c)
	b.send(b.sink(), 10)
	testenv.Ask(t, http.MethodPost, c.Lookupd, "/topic/tombstone?topic="+b.Topic+"&node="+c.Nodes[0].HTTP)
	b.send(b.sink(), 10)
	stats, err := nsqhttp.Cluster{Address: c.Nodes[0].TCP, HTTPAddress: c.Nodes[0].HTTP}.Inspect(t.Context(), b.Topic, b.Channel)
	require.NoError(t, err)
	require.EqualValues(t, 5, stats.Waiting)
	conformance.Receive(t, b.open(), 20)
}

func TestLargeBodiesLowerRDYAsTheyCome(t *testing.T) {
	t.Parallel()
	b := newBuffer(t, testenv.StartNSQ(t, 1))
	b.Envelope = false
	sink, source := b.sink(), b.open()
	source.largest = 1
	_, err := source.Receive(t.Context(), 2000)
	require.NoError(t, err)
	b.awaitFlight("{0 [{2000}]}")
	_, err = sink.Send(t.Context(), &broker.Message{Body: make([]byte, 1<<20)})
	require.NoError(t, err)
	b.awaitFlight("{1 [{17}]}")
}

func TestWhatNSQCannotHoldIsRefusedAlone(t *testing.T) {
	t.Parallel()
	b := newBuffer(t, testenv.StartNSQ(t, 1, "--max-msg-size", "100"))
	b.Envelope = false
	good := &broker.Message{Body: []byte("\x00 as it is"), Tag: "dropped"}
	receipts := b.sink().SendBatch(t.Context(), []*broker.Message{good, {}, good, {Body: make([]byte, 101)}, good, {Body: make([]byte, 2<<20)}})
	for i, receipt := range receipts {
		if i%2 == 0 {
			require.NoError(t, receipt.Err)
		} else {
			require.ErrorIs(t, receipt.Err, broker.ErrRefused)
		}
	}
	for _, d := range conformance.Receive(t, b.open(), 3) {
		require.Equal(t, broker.Message{ID: d.ID, Timestamp: d.Timestamp, Body: good.Body}, d.Message)
	}
}

func TestAnEnvelopeHoldsAnything(t *testing.T) {
	born := time.Date(2027, 1, 4, 9, 0, 0, 123, time.UTC)
	for want, m := range map[string]broker.Message{
		`{"bufferbridge":1,"body":null}`: {},
		`{"bufferbridge":1,"body":""}`:   {Body: []byte{}},
		`{"bufferbridge":1,"source_id":"s","tag":"t","keys":["",{"base64":"/w=="}],"message_group":"g","timestamp":"2027-01-04T09:00:00.000000123Z",` +
			`"headers":[{"name":"a","value":null},{"name":"a","value":{"base64":"/g=="}}],"body":"{\"é\":1}"}`: {
			Body: []byte(`{"é":1}`), Tag: "t", Keys: []string{"", "\xff"}, OrderKey: "g", Timestamp: born,
			Headers: []broker.Header{{Name: "a"}, {Name: "a", Value: []byte("\xfe")}, {Name: broker.SourceIDHeader, Value: []byte("s")}},
		},
	} {
		sealed := broker.Message{Body: seal(&m)}
		require.Equal(t, want, string(sealed.Body))
		require.NoError(t, unseal(&sealed))
		require.Equal(t, m, sealed)
	}
	for _, body := range []string{"plain", `{"body": "x"}`, `{"bufferbridge": 2}`, `{"bufferbridge": 1, "body": {"uid": 1}}`, "{\"bufferbridge\": 1, \"body\": \"\xff\"}"} {
		m := broker.Message{Body: []byte(body)}
		require.Error(t, unseal(&m), body)
		require.Equal(t, body, string(m.Body))
	}
}

func TestARedriveLeavesAnotherBuffersDeadLetters(t *testing.T) {
	t.Parallel()
	c := testenv.StartNSQ(t, 1)
	one, other := newBuffer(t, c), newBuffer(t, c)
	other.DeadLetterTopic, other.Envelope = one.DeadLetterTopic, false
	var rejected []broker.Message
	for i, b := range []*buffer{one, other} {
		// The second is too large for an envelope.
		_, err := b.sink().Send(t.Context(), &broker.Message{Body: []byte(strings.Repeat("\xff", 1+i*900<<10))})
		require.NoError(t, err)
		source := b.open()
		d := conformance.Receive(t, source, 1)[0]
		_, err = source.Reject(t.Context(), d, "a reason")
		require.NoError(t, err)
		require.NoError(t, source.Close())
		rejected = append(rejected, d.Message)
	}
	for i, b := range []*buffer{one, other} {
		var done broker.Redriven
		require.NoError(t, NewSource(b.SourceOptions).Redrive(t.Context(), 0, func(so broker.Redriven) { done = so }))
		require.EqualValues(t, 1, done.Moved)
		require.Equal(t, rejected[i].Body, conformance.Receive(t, b.open(), 1)[0].Body)
	}
}

func TestADeadLetterWithNoEnvelopeIsRedrivenOnceEnvelopesAreOff(t *testing.T) {
	t.Parallel()
	b := newBuffer(t, testenv.StartNSQ(t, 1))
	b.Envelope = false
	b.send(b.sink(), 1)
	b.Envelope = true
	source := b.open()
	d := conformance.Receive(t, source, 1)[0]
	_, err := source.Reject(t.Context(), d, d.Defect.Error())
	require.NoError(t, errors.Join(err, source.Close()))

	b.Envelope = false
	require.NoError(t, NewSource(b.SourceOptions).Redrive(t.Context(), 1, func(broker.Redriven) {}))
	require.Equal(t, "0", string(conformance.Receive(t, b.open(), 1)[0].Body))
}

func TestTLSAndAuth(t *testing.T) {
	t.Parallel()
	folder := filepath.Dir(testenv.Need(t, "TEST_KAFKA")) // for its certificate
	auth := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("tls") != "true" {
			t.Error("the secret was sent in the clear")
		}
		if r.FormValue("secret") != "open sesame" {
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprint(w, `{"ttl": 3600, "authorizations": [{"topic": ".*", "channels": [".*"], "permissions": ["subscribe", "publish"]}]}`)
	}))
	defer auth.Close()
	b := newBuffer(t, testenv.StartNSQ(t, 1, "--tls-cert", folder+"/cert.pem", "--tls-key", folder+"/key.pem", "--tls-required=tcp-https",
		"--auth-http-address", auth.Listener.Addr().String()))
	b.Endpoint.TLS, b.Endpoint.AuthSecret = &tls.Config{RootCAs: x509.NewCertPool()}, "open sesame"
	require.ErrorContains(t, NewSink(b.SourceOptions.sink()).Open(t.Context()), "certificate")
	b.Endpoint.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
	b.Endpoint.TLS.RootCAs.AppendCertsFromPEM([]byte(testenv.Kafka(t).CA))
	b.send(b.sink(), 1)
	conformance.Receive(t, b.open(), 1)
	b.Endpoint.AuthSecret = "wrong"
	require.ErrorContains(t, NewSink(b.SourceOptions.sink()).Open(t.Context()), "E_AUTH_FAILED")

	for _, flags := range [][]string{nil, {"--auth-http-address", auth.Listener.Addr().String()}} {
		plain := newBuffer(t, testenv.StartNSQ(t, 1, flags...))
		plain.Endpoint.TLS, plain.Endpoint.AuthSecret = b.Endpoint.TLS, "open sesame"
		require.ErrorIs(t, NewSink(plain.SourceOptions.sink()).Open(t.Context()), errNoTLS)
		require.ErrorIs(t, NewSource(plain.SourceOptions).Open(t.Context()), errNoTLS)
	}

	strict := newBuffer(t, testenv.StartNSQ(t, 1, "--tls-cert", folder+"/cert.pem", "--tls-key", folder+"/key.pem", "--tls-required=tcp-https"))
	require.ErrorContains(t, NewSink(strict.SourceOptions.sink()).Open(t.Context()), "TLS required")
	require.ErrorContains(t, NewSource(strict.SourceOptions).Open(t.Context()), "TLS required")
}
