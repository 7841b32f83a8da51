package broker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func order() Message {
	return Message{
		ID: "7F0000010001", Body: []byte("paid"), Tag: "t", Keys: []string{"a", "b"}, OrderKey: "g",
		Timestamp: time.UnixMilli(1_800_000_000_000), Headers: []Header{{"tenant", []byte("acme")}},
	}
}

// A message that is delivered before and after an upgrade must have one id.
func TestTheDedupIDIsStable(t *testing.T) {
	m := order()
	require.Equal(t, "0b7e80a52fddf152545c9443161dc191", m.DedupID())
}

func TestMessagesThatDifferHaveDifferentDedupIDs(t *testing.T) {
	seen := make(map[string]string)
	for name, change := range map[string]func(*Message){
		"nothing":       func(*Message) {},
		"id":            func(m *Message) { m.ID += "0" },
		"body":          func(m *Message) { m.Body = []byte("sent") },
		"tag":           func(m *Message) { m.Tag = "" },
		"keys":          func(m *Message) { m.Keys = []string{"ab"} },
		"group":         func(m *Message) { m.OrderKey = "h" },
		"time":          func(m *Message) { m.Timestamp = m.Timestamp.Add(time.Millisecond) },
		"header":        func(m *Message) { m.Headers[0].Value = []byte("other") },
		"header's name": func(m *Message) { m.Headers[0] = Header{"tenanta", []byte("cme")} },
	} {
		m := order()
		change(&m)
		require.Empty(t, seen[m.DedupID()], "changing %s gives the same id", name)
		seen[m.DedupID()] = name
	}
}

func TestADedupIDSurvivesTheNextBufferButNotANewMessage(t *testing.T) {
	first := order()
	next := first.Stamped()
	next.ID, next.Timestamp, next.OrderKey = "orders/0/7", time.Now(), ""
	require.Equal(t, first.DedupID(), next.DedupID())
	require.Equal(t, next, next.Stamped())

	reply := *next // A framework has copied the headers.
	reply.Body = []byte("shipped")
	id, _ := reply.Stamped().Header(DedupIDHeader)
	require.NotEqual(t, first.DedupID(), string(id))
	require.Len(t, reply.Stamped().Headers, len(reply.Headers))
	require.Equal(t, first.DedupID(), next.DedupID(), "stamping leaves the original as it is")
}

func TestDuplicatesFromAnOlderSchedulerGetOneDedupID(t *testing.T) {
	first := order()
	first.Headers = append(first.Headers, Header{SourceIDHeader, []byte("upstream")})
	duplicate := first
	duplicate.ID, duplicate.Timestamp = "another", time.Now()
	require.Equal(t, first.DedupID(), duplicate.DedupID())
}

func TestARenewedIDFollowsFromTheOldOne(t *testing.T) {
	t.Parallel()
	first := (&Message{ID: "orders/0/7", Body: []byte("x"), Timestamp: time.UnixMilli(1)}).Stamped()
	second := first.Renewed()
	require.NotEqual(t, first.DedupID(), second.DedupID())
	require.NotEqual(t, second.DedupID(), second.Renewed().DedupID(), "a second refusal gives a third id")
	require.False(t, second.HasCopiedHeaders())
	require.Equal(t, first.SourceID(), second.SourceID())

	stored := *first // as a dead-letter topic has it
	stored.ID, stored.Timestamp = "dead/0/0", time.Now()
	require.Equal(t, second.DedupID(), stored.Renewed().DedupID())
}

func TestADivertedMessageKeepsItsAgeAndANewOneWithItsHeadersDoesNot(t *testing.T) {
	first, now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC), time.Now()
	diverted := (&Message{ID: "1", Body: []byte("coupon"), Timestamp: now}).Stamped()
	diverted.Headers = append(diverted.Headers, Header{Name: FirstTimeHeader, Value: []byte(first.Format(time.RFC3339))})
	require.Equal(t, first, diverted.FirstPublished())

	reply := Message{ID: "2", Body: []byte("receipt"), Timestamp: now, Headers: diverted.Headers}
	require.Equal(t, now, reply.FirstPublished())
}
