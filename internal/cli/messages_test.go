package cli

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
)

func TestTailShowsAMessageWhole(t *testing.T) {
	first := time.Date(2027, 1, 4, 9, 0, 0, 0, time.UTC)
	m := &broker.Message{ID: "id", Timestamp: first, Tag: "\xff", OrderKey: "\xfe", Keys: []string{"", "\x00\xff"}, Headers: []broker.Header{
		{Name: "a", Value: []byte("1")}, {Name: "a", Value: []byte("\xff")}, {Name: "null"}, {Name: "", Value: []byte{}},
		{Name: "\xff", Value: []byte("2")}, {Name: broker.DedupIDHeader, Value: []byte("d")},
	}}
	line, err := json.Marshal(newTailedMessage(m, first.Add(time.Hour)))
	require.NoError(t, err)
	require.JSONEq(t, `{
		"id": "id", "source_id": "id", "sent": "2027-01-04T09:00:00Z", "tag": "\ufffd", "keys": ["", "\u0000\ufffd"],
		"properties": {"a": "\ufffd", "null": "", "": "", "\ufffd": "2", "bufferbridge_dedup_id": "d"},
		"body_null": true, "dedup_id": "d", "sent_at": "2027-01-04T10:00:00Z", "first_timestamp": "2027-01-04T09:00:00Z",
		"tag_base64": "/w==", "keys_base64": ["", "AP8="], "message_group": "\ufffd", "message_group_base64": "/g==",
		"headers": [{"name": "a", "value": "1"}, {"name": "a", "value_base64": "/w=="}, {"name": "null"}, {"name": "", "value": ""},
			{"name_base64": "/w==", "value": "2"}, {"name": "bufferbridge_dedup_id", "value": "d"}]
	}`, string(line))
}

func TestTailShowsOnlyTheTimesThatItKnows(t *testing.T) {
	m := &broker.Message{Timestamp: time.Now()}
	require.Zero(t, newTailedMessage(m, m.Timestamp).FirstTimestamp)
	require.Zero(t, newTailedMessage(m, time.Time{}).SentAt)

	m.Timestamp = time.UnixMilli(time.Now().UnixMicro())
	_, err := json.Marshal(newTailedMessage(m, time.Time{}))
	require.NoError(t, err)
}
