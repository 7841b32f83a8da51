package kafkaapi

import (
	"encoding/json"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
)

// FinishedBits is the room for a bookmark's Finished. With the other fields, its text fits in 4,096 bytes, the default
// of the broker's offset.metadata.max.bytes.
const FinishedBits = 3700 * 6

// Bookmark is a group's committed offset in one partition, with what BufferBridge keeps in the commit's metadata.
type Bookmark struct {
	// Offset is negative if the group has none.
	Offset int64 `json:"offset"`
	// Epoch is the leader epoch of the record before Offset, or -1. It is kept in the metadata because the versions of
	// OffsetCommit that carry a retention have no field for it.
	Epoch int32 `json:"epoch"`
	// Kept is true if the commit asked Kafka to keep the offset however long the group is empty.
	Kept bool `json:"kept"`
	// EndFound is set once a lane has found that Offset is past the end of the partition. It is the partition's end
	// offset at that time. Without it, a later lane would see nothing wrong once the partition has grown past Offset,
	// and would skip the records in between.
	EndFound *int64 `json:"end_found,omitempty"`
	// Finished has the records past Offset that need not be read again.
	Finished Spans `json:"-"`
	// FinishedEpoch is the latest leader epoch among those. A record of a later epoch at one of their offsets is a new
	// one, written after Kafka truncated the log.
	FinishedEpoch int32 `json:"finished_epoch,omitempty"`
}

// metadata is the JSON in a commit's metadata. It is a stored format: fields may be added, but none may change.
type metadata struct {
	Version int    `json:"bufferbridge"`
	Cluster string `json:"cluster"`
	TopicID string `json:"topic_id,omitempty"`
	Bookmark
	FinishedText string `json:"finished,omitempty"`
}

func idText(id kadm.TopicID) string {
	if id == (kadm.TopicID{}) {
		return ""
	}
	return id.String()
}

// Metadata returns the text to commit with a bookmark in this topic.
func (l Layout) Metadata(b Bookmark) string {
	if len(b.Finished) == 0 {
		b.FinishedEpoch = 0
	}
	m := metadata{Version: 1, Cluster: l.Cluster, TopicID: idText(l.ID), Bookmark: b, FinishedText: b.Finished.text(b.Offset)}
	text, _ := json.Marshal(m) // Text and numbers always encode.
	return string(text)
}

// Bookmark decodes a commit, whichever program made it. A commit for an earlier topic of the same name counts as no
// commit.
func (l Layout) Bookmark(offset int64, epoch int32, text string) Bookmark {
	var m metadata
	err := json.Unmarshal([]byte(text), &m)
	// Tools that move an offset, or mirror it to another cluster, can copy metadata that then no longer applies.
	if err != nil || m.Version == 0 || m.Offset != offset || m.Cluster != l.Cluster {
		return Bookmark{Offset: offset, Epoch: epoch}
	}
	if m.TopicID != "" && idText(l.ID) != "" && m.TopicID != idText(l.ID) {
		return Bookmark{Offset: -1, Epoch: -1}
	}
	m.Finished = parseSpans(m.FinishedText, offset)
	return m.Bookmark
}

// PastEndError reports that a group's offset is not in a partition's log, for a reason other than the deletion of old
// records.
type PastEndError struct {
	Topic, Group string
	Partition    int32
	Offset, End  int64
	// Seekable is true if the topic is the buffer, which is the only topic that `seek` moves.
	Seekable bool
}

func (e *PastEndError) Error() string { return e.Problem() + ": " + e.Fix() }

// Problem says what is wrong.
func (e *PastEndError) Problem() string {
	how := "past the end of"
	if e.Offset <= e.End {
		how = "from a leader epoch unknown to"
	}
	return fmt.Sprintf("the offset of group %s, %d, is %s partition %s/%d, which ended at %d; "+
		"Kafka has lost records, or the offset was set wrongly", e.Group, e.Offset, how, e.Topic, e.Partition, e.End)
}

// Fix gives the command that gets the partition moving again.
func (e *PastEndError) Fix() string {
	offset := min(e.Offset, e.End)
	if e.Seekable {
		return fmt.Sprintf("run `bufferbridge seek NAME --partition %d --offset %d`, or with --earliest to forward all of it",
			e.Partition, offset)
	}
	return fmt.Sprintf("pause the scheduler, and run `kafka-consumer-groups.sh --bootstrap-server BROKER "+
		"--group %s --topic %s:%d --reset-offsets --to-offset %d --execute`",
		e.Group, e.Topic, e.Partition, offset)
}
