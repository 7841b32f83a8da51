package remoting

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakerocketmq"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func clusterBehind(t *testing.T, proxy string) Cluster {
	t.Helper()
	c := clusterAt(t, "")
	c.Proxy = proxy
	return c
}

func TestOnlyPort8080IsGuessed(t *testing.T) {
	t.Parallel()
	for proxy, want := range map[string][]string{
		"a:8081":          {"a:8080", "a:8081"},
		"a:18081":         {"a:18081"},
		"a:80;[::1]:8081": {"[::1]:8080", "a:80", "[::1]:8081"},
	} {
		var got []string
		for _, port := range (Cluster{Proxy: proxy}).proxyPorts() {
			got = append(got, port.address)
		}
		require.Equal(t, want, got)
	}
}

func TestTheProxyTellsTheBacklogAndItsAge(t *testing.T) {
	t.Parallel()
	testenv.EachBroker(t, func(t *testing.T, b testenv.Broker) {
		c, topic := clusterBehind(t, b.Address()), b.Topic(t, false)
		fill(t, b, topic, 36)
		stored := b.Read(t, topic)[0].Arrived.Truncate(time.Second)
		r, err := c.Backlog(t.Context(), topic, "nobody", 5*time.Hour, 0)
		require.NoError(t, err)
		require.EqualValues(t, 36, r.Messages())
		require.Equal(t, stored.Unix(), r.Oldest().Unix())
		require.InDelta(t, 36.0/3600, r.Inflow.Hour, 1e-9)
		require.Equal(t, 5*time.Hour, r.Retention)
		require.True(t, r.RetentionAssumed)

		threeDaysOn, err := Queue{brokerOf(t, c, topic), 0}.searchStoreTime(t.Context(), 0, time.Now().Add(72*time.Hour))
		require.NoError(t, err)
		require.Equal(t, stored.Unix(), threeDaysOn.Unix())

		_, err = c.Backlog(t.Context(), testenv.Unique("missing"), "nobody", time.Hour, 0)
		require.ErrorIs(t, err, ErrNoTopic)
	})
}

func TestNothingSignedReachesAnotherKindOfServer(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	received := make(chan []byte, 1)
	go func() {
		defer close(received)
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
		all, _ := io.ReadAll(conn)
		received <- all
	}()
	c := clusterBehind(t, listener.Addr().String())
	c.AccessKey, c.SecretKey = "user", "secret"
	_, err = c.Brokers(t.Context(), "ORDERS")
	require.ErrorIs(t, err, ErrNoAccess)
	sent := string(<-received)
	require.Contains(t, sent, defaultTopic)
	require.NotRegexp(t, "Signature|user|ORDERS", sent)
}

func TestWithTLSNoMessageCrossesAPlainConnection(t *testing.T) {
	t.Parallel()
	b := testenv.SecureRocketMQ(t)
	topic := b.Topic(t, false)
	fill(t, b, topic, 4)
	c := clusterAt(t, b.NameServer)
	c.AccessKey, c.SecretKey = b.AccessKey, b.SecretKey
	c.Proxy, c.ProxyTLS = b.ProxyRemoting, TLS{Enabled: true, PEM: secret.PEM{CA: b.CA}}
	toBroker := testenv.StartRelay(t, b.Broker)
	// readAndAppend reports whether anything went to the broker itself.
	readAndAppend := func(c Cluster) (plain bool, err error) {
		logs, err := brokerOf(t, c, topic).Logs(t.Context(), "")
		require.NoError(t, err)
		log := logs[0]
		log.queue.broker.server.address = toBroker.Address
		log.home = log.queue
		err = log.Read(t.Context(), 0, func(records []Record) error { return log.Append(t.Context(), records[0]) })
		return toBroker.Passed() > 0, err
	}

	// A proxy's first handshakes can outlast a call's timeout.
	testenv.Eventually(t, "the proxy answers", func() bool {
		_, err := c.proxyPort(t.Context())
		return err == nil
	})
	plain, err := readAndAppend(c)
	require.NoError(t, err)
	require.False(t, plain)
	testenv.Eventually(t, "the copy is stored", func() bool { return b.Count(t, topic) == 5 })
	require.False(t, brokerOf(t, c, topic).CanLookUp())

	c.Proxy = b.Proxy // gRPC alone
	plain, err = readAndAppend(c)
	require.ErrorContains(t, err, "admin_tls")
	require.False(t, plain)

	c.AllowPlaintext = true
	plain, err = readAndAppend(c)
	require.NoError(t, err)
	require.True(t, plain)
}

func TestTheNameServersCertificateIsVerified(t *testing.T) {
	t.Parallel()
	b := testenv.SecureRocketMQ(t)
	c, topic := clusterAt(t, b.NameServer), b.Topic(t, false)
	c.TLS = TLS{Enabled: true, PEM: secret.PEM{CA: b.CA}}
	testenv.Eventually(t, "its self-signed certificate is refused", func() bool {
		_, err := c.Brokers(t.Context(), topic)
		require.Error(t, err)
		return strings.Contains(err.Error(), "x509")
	})
}

func TestTheBacklogTellsWhatWasDeletedUnread(t *testing.T) {
	t.Parallel()
	b := testenv.StartStandIn(t)
	topic := b.Topic(t, false)
	b.Pin(t, topic, "g")
	fill(t, b, topic, 40)
	b.Consume(topic, "g", 2)
	b.Expire(topic, 3)
	for _, c := range []Cluster{clusterBehind(t, b.Address()), clusterAt(t, b.AdminAddress(t))} {
		for group, lost := range map[string]int64{"g": 10, "new": 0} {
			r, err := c.Backlog(t.Context(), topic, group, time.Hour, 0)
			require.NoError(t, err)
			require.EqualValues(t, 28, r.Messages())
			require.Equal(t, lost, r.Lost, group)
		}
	}
}

func TestABrokerThatLeavesTheRouteWithABacklogStaysNamed(t *testing.T) {
	t.Parallel()
	b := testenv.StartStandIn(t)
	b.CreateTopic("wide", fakerocketmq.TopicOptions{Brokers: 2})
	b.Pin(t, "wide", "g")
	fill(t, b, "wide", 48)
	c := clusterBehind(t, b.Address())
	unreadableWithout := func(broker string) []string {
		b.SetFaults(fakerocketmq.Faults{AbsentBroker: broker})
		r, err := c.Backlog(t.Context(), "wide", "g", time.Hour, 0)
		require.NoError(t, err)
		return r.Unreadable
	}
	require.Empty(t, unreadableWithout(""))
	for range 2 {
		require.Equal(t, []string{"broker broker-1 (it has left the route, with 24 waiting)"}, unreadableWithout("broker-1"))
	}
	lag, err := c.Lag(t.Context(), "wide", "g")
	require.NoError(t, err)
	require.EqualValues(t, 48, lag.Messages)

	b.Consume("wide", "g", 48)
	require.Empty(t, unreadableWithout(""))
	require.Empty(t, unreadableWithout("broker-1"), "it left empty")
}

func TestAMissingRightToAppendIsFoundBeforehand(t *testing.T) {
	t.Parallel()
	b := testenv.SecureRocketMQ(t)
	topic := b.Topic(t, false)
	checkWith := func(actions ...string) error {
		user := b.As(t, testenv.Rights{"Topic:" + topic: actions})
		c := clusterBehind(t, b.ProxyRemoting)
		c.AccessKey, c.SecretKey = user.AccessKey, user.SecretKey
		logs, err := brokerOf(t, c, topic).Logs(t.Context(), "")
		require.NoError(t, err)
		return logs[0].CheckAppend(t.Context())
	}
	require.ErrorIs(t, checkWith("Get"), ErrDenied)
	require.NoError(t, checkWith("Get", "Pub"))
	require.Zero(t, b.Count(t, topic))
}

func TestAGroupsFirstDeadLetterIsSeenAtOnce(t *testing.T) {
	t.Parallel()
	b := testenv.RocketMQ(t)
	c, buffer, queueTopic := clusterBehind(t, b.Proxy), b.Topic(t, false), "%DLQ%"+testenv.Unique("group")
	inFirstQueue := func() int64 {
		brokers, err := c.GroupQueueBrokers(t.Context(), queueTopic, buffer)
		require.NoError(t, err)
		logs, err := brokers[0].Logs(t.Context(), "g")
		require.NoError(t, err)
		return logs[0].End
	}
	require.Zero(t, inFirstQueue()) // The proxy remembers that the topic is missing.
	b.CreateTopic(t, queueTopic, false)
	fill(t, b, queueTopic, 4)
	require.EqualValues(t, 1, inFirstQueue())
}
