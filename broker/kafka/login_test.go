package kafka

import (
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
	"github.com/bufferbridge/bufferbridge/internal/egress"
	"github.com/bufferbridge/bufferbridge/internal/oauth"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

const clientSecret = "hunter2"

func unsignedJWT(user string, life time.Duration) string {
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"none"}`)) + "." + encode(fmt.Appendf(nil, `{"sub":%q,"exp":%d}`, user, time.Now().Add(life).Unix())) + "."
}

// startIssuer runs a token endpoint whose tokens name the client.
func startIssuer(t *testing.T) *oauth.Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		if password != clientSecret {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"access_token":%q,"expires_in":3600}`, unsignedJWT(user, time.Hour))
	}))
	t.Cleanup(server.Close)
	return &oauth.Client{TokenURL: server.URL + "/token", ClientID: "bridge", ClientSecret: "file:secret"}
}

// keep replaces the secret file:secret in one step.
func keep(t *testing.T, secrets secret.Store, value string) {
	require.NoError(t, os.WriteFile(filepath.Join(secrets.Dir, "next"), []byte(value+"\n"), 0o600))
	require.NoError(t, os.Rename(filepath.Join(secrets.Dir, "next"), filepath.Join(secrets.Dir, "secret")))
}

// One broker serves all the cases, since a JVM is slow to start. The user has just the ACLs that docs/kafka.md lists.
func TestKafkaWithOAuthAndTheLeastRights(t *testing.T) {
	t.Parallel()
	k := testenv.StartKafkaNodes(t, 1, "connections.max.reauth.ms=4000",
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:ANONYMOUS")
	allow := func(t *testing.T, resources *kadm.ACLBuilder, operation kadm.ACLOperation) {
		created, err := k.Admin.CreateACLs(t.Context(), resources.ResourcePatternType(kadm.ACLPatternLiteral).Allow("User:bridge").Operations(operation))
		require.NoError(t, err)
		require.NoError(t, created[0].Err)
	}
	endOf := func(topic string, tokens bearer) settings {
		return settings{Address: k.Nodes[0].OAuthAddress, Topic: topic, SASL: &saslSettings{Mechanism: OAuthBearer}, Bearer: &tokens}
	}
	clientWith := func(secrets secret.Store) *client {
		return newClient(driver.Environment{Secrets: secrets, Egress: egress.AnyHost(), Log: slog.New(slog.DiscardHandler)})
	}
	sinkFor := func(t *testing.T, end settings, secrets secret.Store) *Sink {
		made, err := clientWith(secrets).sinkTo(end, secrets)
		require.NoError(t, err)
		sink := made.(*Sink)
		t.Cleanup(func() { _ = sink.Close() })
		return sink
	}

	t.Run("a token in a file", func(t *testing.T) {
		t.Parallel()
		secrets := secret.Store{Dir: t.TempDir()}
		topic := k.TopicWith(t, 1, "retention.ms", "86400000")
		allow(t, kadm.NewACLs().Topics(topic), kadm.OpWrite)
		expired := unsignedJWT("bridge", -time.Hour)
		keep(t, secrets, expired)
		sink := sinkFor(t, endOf(topic, bearer{Token: "file:secret", Extensions: map[string]string{"logicalCluster": "c1"}}), secrets)
		err := sink.Open(t.Context())
		require.ErrorIs(t, err, kerr.SaslAuthenticationFailed)
		require.NotContains(t, err.Error(), expired)

		keep(t, secrets, unsignedJWT("bridge", time.Hour))
		testenv.Eventually(t, "it opens", func() bool { return sink.Open(t.Context()) == nil })
		send := func() error {
			_, err := sink.Send(t.Context(), &broker.Message{Body: []byte("x"), Timestamp: time.Now().Add(-60 * time.Hour)})
			require.NotErrorIs(t, err, broker.ErrRefused)
			return err
		}
		require.NoError(t, send())
		require.WithinDuration(t, time.Now(), k.Records(t, topic)[0].Timestamp, time.Hour, "the retention cannot be read, so it may be short")

		keep(t, secrets, unsignedJWT("stranger", time.Hour))
		testenv.Eventually(t, "the new token is used", func() bool { return send() != nil })
		keep(t, secrets, unsignedJWT("bridge", time.Hour))
		testenv.Eventually(t, "it sends again", func() bool { return send() == nil })
	})

	t.Run("client credentials", func(t *testing.T) {
		t.Parallel()
		secrets := secret.Store{Dir: t.TempDir()}
		keep(t, secrets, clientSecret)
		client := startIssuer(t)
		buffer, deferred, dead := k.TopicWith(t, 1), k.TopicWith(t, 4), k.TopicWith(t, 1)
		allow(t, kadm.NewACLs().Topics(buffer, deferred).Groups("g"), kadm.OpRead)
		allow(t, kadm.NewACLs().Topics(deferred, dead), kadm.OpWrite)
		endpoint, err := clientWith(secrets).endpoint(endOf(buffer, bearer{OAuth2: client}), secrets)
		require.NoError(t, err)
		options := SourceOptions{Endpoint: endpoint, Topic: buffer, Group: "g", DeferTopic: deferred, DeadLetterTopic: dead}
		source := NewSource(options)
		defer source.Close()
		testenv.Eventually(t, "it opens", func() bool { return source.Open(t.Context()) == nil })
		receive := func() *broker.Delivery {
			var deliveries []*broker.Delivery
			testenv.Eventually(t, "a message comes", func() bool {
				deliveries, _ = source.Receive(t.Context(), 1)
				return len(deliveries) > 0
			})
			return deliveries[0]
		}
		k.Produce(t, &kgo.Record{Topic: buffer, Value: []byte("x")})
		require.NoError(t, source.Defer(t.Context(), receive(), time.Now()))
		_, err = source.Reject(t.Context(), receive(), "a reason")
		require.NoError(t, err)
		require.NoError(t, source.Close())

		reader, err := endpoint.NewClient()
		require.NoError(t, err)
		defer reader.Close()
		standing, err := kafkaapi.Measure(t.Context(), reader, buffer, "g", 0)
		require.NoError(t, err)
		require.Zero(t, standing.Messages())
		_, err = NewSource(options).Seek(t.Context(), broker.Position{Earliest: true})
		require.NoError(t, err)

		allow(t, kadm.NewACLs().Topics(dead).Groups("g.redrive"), kadm.OpRead)
		allow(t, kadm.NewACLs().Topics(buffer), kadm.OpWrite)
		testenv.Eventually(t, "the letter is redriven", func() bool {
			return NewSource(options).Redrive(t.Context(), 1, func(broker.Redriven) {}) == nil
		})
		require.Equal(t, 2, k.Count(t, buffer))
	})
}

func TestTheTokenURLMustBeAllowed(t *testing.T) {
	t.Setenv("BUFFERBRIDGE_CLIENT_SECRET", clientSecret)
	issuer := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the secret was sent") }))
	t.Cleanup(issuer.Close)
	client := &oauth.Client{TokenURL: issuer.URL, ClientID: "bridge", ClientSecret: "env:BUFFERBRIDGE_CLIENT_SECRET"}
	source, err := newTokenSource(&bearer{OAuth2: client}, driver.Environment{})
	require.NoError(t, err)
	_, err = source.Token(t.Context())
	require.ErrorIs(t, err, egress.ErrNotListed)
}
