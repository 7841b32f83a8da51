package store

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/bufferbridge/bufferbridge/broker/store/internal/database"
)

// migrations are the versions of the schema. Every time in it is in Unix milliseconds, by the database's clock.
var migrations = []database.Migration{{
	// Each write locks its topic's row. The counts spare readers from counting. version rises whenever a lane may find
	// something new to receive. See topicRow for the rest.
	`CREATE TABLE topics (
		id BIGINT PRIMARY KEY, name TEXT NOT NULL UNIQUE, max_bytes BIGINT NOT NULL,
		serial BIGINT NOT NULL DEFAULT 0, bytes BIGINT NOT NULL DEFAULT 0, dead BIGINT NOT NULL DEFAULT 0,
		outcomes BIGINT NOT NULL DEFAULT 0, version BIGINT NOT NULL DEFAULT 0, recalls BIGINT NOT NULL DEFAULT 0,
		turn BIGINT NOT NULL DEFAULT 0, last_queue BIGINT NOT NULL DEFAULT 0, sorted_to BIGINT NOT NULL DEFAULT 0,
		policy_hash BIGINT NOT NULL DEFAULT 0)`,
	`CREATE TABLE policies (topic INTEGER PRIMARY KEY, policy TEXT NOT NULL)`,

	// See row for the columns. What changes is kept apart from the contents, which are large and written once.
	`CREATE TABLE messages (
		id BIGINT PRIMARY KEY, topic INTEGER NOT NULL, state INTEGER NOT NULL, due BIGINT NOT NULL, stored BIGINT NOT NULL,
		grp BIGINT NOT NULL, holder BIGINT NOT NULL, lapses INTEGER NOT NULL, size INTEGER NOT NULL, queue BIGINT NOT NULL,
		permit BOOLEAN NOT NULL)`,
	`CREATE INDEX messages_by_due ON messages (topic, state, due, id)`,
	`CREATE INDEX messages_by_group ON messages (grp, state, id) WHERE grp <> 0`,
	`CREATE INDEX messages_by_queue ON messages (queue, due, id) WHERE queue <> 0 AND state = 1`,
	`CREATE TABLE contents (id BIGINT PRIMARY KEY, content BYTEA NOT NULL)`,
	`CREATE TABLE letters (id BIGINT PRIMARY KEY, reason BYTEA, answer BYTEA, refused BOOLEAN NOT NULL)`,
	// An outcome says how a message left.
	`CREATE TABLE outcomes (id BIGINT PRIMARY KEY, stored BIGINT NOT NULL, outcome TEXT NOT NULL, ended BIGINT NOT NULL)`,
	// A label is the hash of a message's key or source id. It lasts as long as the message or its outcome.
	`CREATE TABLE labels (id BIGINT, hash BIGINT, PRIMARY KEY (id, hash)) WITHOUT ROWID`,
	`CREATE INDEX labels_by_hash ON labels (hash, id)`,
	// A dedup key is stored as two hashes. digest is a hash of the body that it came with. expires is 0 for the
	// dedup id of a forwarded message.
	`CREATE TABLE dedup_keys (
		hash BIGINT, rest BIGINT, topic INTEGER NOT NULL, id BIGINT NOT NULL, stored BIGINT NOT NULL, digest BIGINT NOT NULL,
		expires BIGINT NOT NULL, PRIMARY KEY (hash, rest)) WITHOUT ROWID`,
	`CREATE INDEX dedup_keys_by_expiry ON dedup_keys (topic, expires, id)`,
	`CREATE TABLE leases (holder BIGINT PRIMARY KEY, topic INTEGER NOT NULL, expires BIGINT NOT NULL)`,
	// For each minute, arrived counts the messages that were stored in it, and waiting those still due in it.
	`CREATE TABLE minutes (
		topic INTEGER, minute BIGINT, arrived BIGINT NOT NULL, waiting BIGINT NOT NULL, PRIMARY KEY (topic, minute)) WITHOUT ROWID`,

	// See queueRow for the columns. The ids rise as queues are made, so that a backlog of many keys is read in sequence.
	`CREATE TABLE queues (
		id BIGINT PRIMARY KEY, topic INTEGER NOT NULL, hash BIGINT NOT NULL UNIQUE, main BIGINT NOT NULL, zone TEXT NOT NULL, name BYTEA,
		messages BIGINT NOT NULL, turn BIGINT NOT NULL, wakes BIGINT NOT NULL, waiting BIGINT NOT NULL, held BIGINT NOT NULL,
		permits BIGINT NOT NULL, debt DOUBLE PRECISION NOT NULL, debt_at BIGINT NOT NULL, recent BYTEA, strikes BIGINT NOT NULL,
		held_until BIGINT NOT NULL, paused_until BIGINT NOT NULL, reason BYTEA)`,
	`CREATE INDEX queues_by_turn ON queues (topic, wakes, turn, id)`,
	`CREATE INDEX queues_by_main ON queues (main) WHERE main <> id`,
	`CREATE INDEX queues_by_size ON queues (topic, waiting) WHERE waiting > 1`,
	`CREATE INDEX queues_stopped ON queues (topic) WHERE strikes > 0 OR paused_until > 0`,
	// turn is the last that a queue of the zone has got as its hours began.
	`CREATE TABLE zones (topic INTEGER, zone TEXT, waiting BIGINT NOT NULL, turn BIGINT NOT NULL, PRIMARY KEY (topic, zone)) WITHOUT ROWID`,
	`CREATE TABLE cancellations (
		id BIGINT PRIMARY KEY, topic INTEGER NOT NULL, stored BIGINT NOT NULL, selection BYTEA NOT NULL, removed BIGINT NOT NULL)`,
	`CREATE INDEX cancellations_by_topic ON cancellations (topic)`,
}}

// state is a column of messages. Queries rely on the order of the values, and an index on that of ready.
type state int

const (
	// held is a message that a lane has received.
	held state = iota
	// ready is a message that a lane may receive once it is due.
	ready
	// behind is a message that waits for an earlier one of its group. A group has either held messages or one ready one,
	// so a receive never has to step over a message.
	behind
	dead
)

// row is a message without its content.
type row struct {
	// id is the topic's id in the high bits, and the topic's next serial number in the low ones.
	id    int64
	state state
	// due is the earliest time to send the message. For a dead letter it is when that died.
	due    int64
	stored int64
	// group is a hash of the topic, the message's key and its Order, or 0 if it has none.
	group int64
	// holder is the lease of the lane that holds the message, or 0.
	holder int64
	// lapses counts the lanes that have lost their lease while they held the message.
	lapses int
	// size is what the message counts towards max_bytes.
	size int64
	// queue is 0 unless the topic's messages take turns. That of a dead letter means nothing.
	queue int64
	// permit is set while a held message has one that its lane has not reported on. See keyRate.
	permit bool
}

const (
	serialBits = 44
	// rowOverhead is about what a message's rows and index entries take, besides its content.
	rowOverhead = 128
)

// isDue is true for a message that was never delayed, even if the clock has been set back since it was stored.
func (r row) isDue(now int64) bool { return r.due <= max(now, r.stored) }

// dueBy returns the message's due time, which is no later than now if it isDue.
func (r row) dueBy(now int64) int64 {
	if r.isDue(now) {
		return now
	}
	return r.due
}

// selectRows returns the messages that meet a condition.
func selectRows(tx *database.Tx, condition string, args ...any) (rows []row) {
	var r row
	tx.Query(`SELECT id, state, due, stored, grp, holder, lapses, size, queue, permit FROM messages WHERE `+condition, args...).
		Each(func() { rows = append(rows, r) }, &r.id, (*int)(&r.state), &r.due, &r.stored, &r.group, &r.holder, &r.lapses, &r.size, &r.queue, &r.permit)
	return rows
}

func rowsByID(tx *database.Tx, ids ...int64) []row { return selectRows(tx, `id IN each($1)`, ids) }

func idsOf(rows []row) []int64 {
	ids := make([]int64, len(rows))
	for i, r := range rows {
		ids[i] = r.id
	}
	return ids
}

// messageID is the id that users see. It has the time as well, because a restored backup gives out serial numbers again.
type messageID struct{ stored, id int64 }

func (r row) messageID() messageID { return messageID{r.stored, r.id} }

func (m messageID) String() string { return fmt.Sprintf("%x-%x", m.stored, m.id) }

// parseMessageID returns the zero id, which no message has, for a text that String did not write.
func parseMessageID(text string) (m messageID) {
	_, err := fmt.Sscanf(text, "%x-%x", &m.stored, &m.id)
	if err != nil || m.String() != text {
		return messageID{}
	}
	return m
}

// hashOf returns two independent hashes of a text, for one use in one topic. They are stored, so they must not change.
// The first is never 0.
func hashOf(topic, use, text string) (hash, rest int64) {
	sum := sha256.Sum256([]byte(topic + "\x00" + use + "\x00" + text))
	return int64(binary.BigEndian.Uint64(sum[:])) | 1, int64(binary.BigEndian.Uint64(sum[8:])) //nolint:gosec // Any bits will do.
}

// These are the uses of hashOf.
const (
	useGroup     = "group"
	useKey       = "key"
	useSourceID  = "source id"
	useDedupKey  = "dedup key"
	useKeysGroup = "group of a key"
	useQueue     = "queue"
	useZone      = "zone"
	usePolicy    = "policy"
)

const minute = int64(time.Minute / time.Millisecond)
