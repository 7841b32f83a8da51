package testenv

import (
	"encoding/json"
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// Rights has the actions that a user may take, such as "Sub", by resource, such as "Topic:ORDERS".
type Rights map[string][]string

// As returns the secure cluster with the key of a new user, who has exactly these rights.
func (c Cluster) As(tb testing.TB, rights Rights) Cluster {
	tb.Helper()
	c.AccessKey = Unique("user")
	dial(tb, c.Broker).once(createUser, fields{"username": c.AccessKey}, fmt.Appendf(nil, `{"password":%q,"userType":"Normal"}`, c.SecretKey))
	type entry struct {
		Resource string   `json:"resource"`
		Actions  []string `json:"actions"`
		Decision string   `json:"decision"`
	}
	var entries []entry
	for resource, actions := range rights {
		entries = append(entries, entry{Resource: resource, Actions: actions, Decision: "Allow"})
	}
	encoded, err := json.Marshal(entries)
	require.NoError(tb, err)
	subject := "User:" + c.AccessKey
	dial(tb, c.Broker).once(createACL, fields{"subject": subject}, fmt.Appendf(nil, `{"subject":%q,"policies":[{"entries":%s}]}`, subject, encoded))
	return c
}

// Broadcast plays a classic consumer in broadcasting mode, until the test ends. It has pulled each queue up to an offset.
func (c Cluster) Broadcast(tb testing.TB, topic, group string, offset int) {
	tb.Helper()
	broker := dial(tb, c.Broker)
	tb.Cleanup(func() { _ = broker.Close() })
	broker.must(heartbeat, fields{}, fmt.Appendf(nil, `{"clientID":%q,"consumerDataSet":[{"groupName":%q,"consumeType":"CONSUME_PASSIVELY",
		"messageModel":"BROADCASTING","consumeFromWhere":"CONSUME_FROM_FIRST_OFFSET","subscriptionDataSet":[{"topic":%q,"subString":"*"}]}]}`,
		Unique("client"), group, topic))
	for queue := range queues {
		broker.call(pullMessages, pullFields(topic, group, queue, strconv.Itoa(offset)), nil)
	}
}

// Redeliver puts a message in a classic consumer's retry topic, as the broker does once a failed message is due again.
func (c Cluster) Redeliver(tb testing.TB, group string) {
	tb.Helper()
	dial(tb, c.Broker).once(sendMessage, fields{
		"producerGroup": group, "topic": "%RETRY%" + group, "queueId": "0", "defaultTopic": "TBW102", "defaultTopicQueueNums": "1",
		"sysFlag": "0", "bornTimestamp": "0", "flag": "0", "reconsumeTimes": "1",
	}, []byte("failed"))
}
