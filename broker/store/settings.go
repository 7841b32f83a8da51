package store

import (
	"cmp"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

const defaultMaxBytes = 10 << 30

// settings are the keys of a buffer or of a target.
type settings struct {
	Topic    string     `json:"topic,omitempty"`
	URL      secret.Ref `json:"url_ref,omitempty"`
	MaxBytes keys.Bytes `json:"max_bytes,omitempty"`
}

func settingsOf(end *config.End) settings { return config.SettingsOf[settings](end) }

func (s *settings) maxBytes() int64 { return int64(cmp.Or(s.MaxBytes, defaultMaxBytes)) }

// topicName takes any name that a scheduler can have, since that is a topic's default.
var topicName = keys.Text

func (s *settings) urlKey() keys.Key {
	return keys.Optional(&s.URL, "url_ref", keys.Secret, "A PostgreSQL URL, such as `postgres://user:password@host/database`.").
		ByDefault("SQLite, in `run`'s data folder")
}

func (s *settings) Facts() config.Facts {
	return config.Facts{Addresses: cmp.Or(string(s.URL), "data-folder"), Topic: s.Topic, Relays: true, InDataDir: s.URL == ""}
}

type bufferSettings struct{ settings }

var bufferType = config.EndType{
	New:      func() config.Settings { return new(bufferSettings) },
	Topic:    topicName,
	HasInbox: true,
	Example: `max_bytes: 10GiB # when it is full, it refuses new messages and deletes none
# url_ref: env:BUFFERBRIDGE_PG # PostgreSQL, for several machines; without it, SQLite in the data folder`,
}

func (s *bufferSettings) Keys() keys.Set {
	return keys.Set{
		keys.Optional(&s.Topic, "topic", topicName, "The topic.").ByDefault("the scheduler's name"),
		s.urlKey(),
		keys.Optional(&s.MaxBytes, "max_bytes", keys.Size(1<<20, 1<<50).Implying(defaultMaxBytes),
			"At this size the topic refuses new messages. Its dead letters count too."),
	}
}

func (s *bufferSettings) NameAfter(scheduler string) { s.Topic = cmp.Or(s.Topic, scheduler) }

func (s *bufferSettings) Check(top *keys.Block, scheduler *config.Scheduler, _ config.Facts) {
	if scheduler.DeadLetterTopic != "" {
		top.Get("dead_letter_topic").Fail("the store keeps dead letters in the buffer's own topic: remove this key")
	}
}

type targetSettings struct{ settings }

var targetType = config.EndType{
	New: func() config.Settings { return new(targetSettings) },
	Example: `topic: "SCHEDULER-released" # bufferbridge tail shows it, and another scheduler can read it
# To call your API, replace those two lines with these:
# type: http
# url: https://api.example.com/orders`,
}

func (s *targetSettings) Keys() keys.Set {
	return keys.Set{
		keys.Required(&s.Topic, "topic", topicName, "orders", "The topic. The scheduler that reads it sets its `max_bytes`."),
		s.urlKey(),
	}
}
