package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/control"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/status/text"
)

func (a *app) tailCommand() *cobra.Command {
	var (
		count    int
		duration time.Duration
		group    string
		replies  bool
		secrets  secret.Store
	)
	cmd := &cobra.Command{
		Use: "tail NAME", Short: "Print what arrives at a scheduler's target", Args: oneName,
		ValidArgsFunction: a.completeName,
		Long: "Print what arrives at a scheduler's target, one message a line.\n\n" +
			"It reads under a group of its own, or an ephemeral NSQ channel, so it takes nothing from the target's consumers.\n" +
			"The first time, RocketMQ may start that group at the latest messages, and Kafka starts it at the earliest.",
		RunE: func(cmd *cobra.Command, args []string) error {
			entry, err := a.loadOne(args[0])
			if err != nil {
				return err
			}
			if replies {
				entry.Scheduler, err = entry.Scheduler.WithRepliesAsTarget()
				if err != nil {
					return err
				}
			}
			clients := a.newClients(secrets)
			defer clients.Close()
			ctx := cmd.Context()
			tail, err := control.NewTail(ctx, clients, entry.Scheduler, group)
			if err != nil {
				return err
			}
			ends := connect.EndsOf(tail.Source, nil)
			defer ends.Close()
			err = ends.OpenSource(ctx)
			if err != nil {
				return err
			}
			target := a.plugins.Catalog().Target(entry.Scheduler)
			if tail.Group != "" {
				fmt.Fprintf(os.Stderr, "reading %s as group %s\n", target.Topic, tail.Group)
			}
			if tail.Note != "" {
				fmt.Fprintln(os.Stderr, tail.Note)
			}
			if duration > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, duration)
				defer cancel()
			}
			return a.tail(ctx, tail, count)
		},
	}
	cmd.Flags().IntVar(&count, "count", 0, "exit after this many messages")
	cmd.Flags().Var((*lengthOfTime)(&duration), "duration", "exit after this long")
	cmd.Flags().BoolVar(&replies, "replies", false, "read the reply_topic, in place of the target")
	cmd.Flags().StringVar(&group, "group", "", "the consumer group (default: the buffer's group followed by _TAIL)")
	cmd.Flags().AddFlagSet(secretsFlags(&secrets))
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) tail(ctx context.Context, tail driver.Tail, count int) error {
	source := tail.Source
	for seen := 0; count <= 0 || seen < count; {
		want := 32
		if count > 0 {
			want = min(want, count-seen)
		}
		deliveries, err := source.Receive(ctx, want)
		loss, isLoss := errors.AsType[*broker.LostError](err)
		switch {
		case isLoss:
			fmt.Fprintf(os.Stderr, "up to %d messages have been deleted since this group last read\n", loss.Messages)
		case err != nil && ctx.Err() != nil:
			return nil //nolint:nilerr // Ctrl-C or --duration is the normal way to stop.
		case err != nil:
			return err
		}
		for _, d := range deliveries {
			var sentAt time.Time
			if tail.SentAt != nil {
				sentAt = tail.SentAt(d)
			}
			if err := a.printMessage(&d.Message, sentAt); err != nil {
				return err
			}
		}
		acking, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		err = errors.Join(source.Ack(acking, deliveries)...)
		cancel()
		seen += len(deliveries)
		if err != nil || ctx.Err() != nil {
			return err
		}
	}
	return nil
}

func (a *app) printMessage(m *broker.Message, sentAt time.Time) error {
	if a.json {
		return json.NewEncoder(a.out).Encode(newTailedMessage(m, sentAt))
	}
	line := fmt.Sprintf("%s  %s  %.120s", m.Timestamp.Local().Format("15:04:05.000"), m.SourceID(), m.Body)
	_, err := fmt.Fprintln(a.out, text.Printable(line))
	return err
}

// tailedMessage is a line of `tail --json`. JSON's strings hold only UTF-8, so other bytes go in a field that ends in _base64.
type tailedMessage struct {
	ID       string `json:"id"`
	SourceID string `json:"source_id"`
	// Sent is FirstTimestamp, or else SentAt.
	Sent time.Time `json:"sent"`
	Tag  string    `json:"tag,omitempty"`
	Keys []string  `json:"keys,omitempty"`
	// Properties has the last header of each name. Headers has all of them, exactly.
	Properties map[string]string `json:"properties"`
	Body       string            `json:"body,omitempty"`
	BodyBase64 []byte            `json:"body_base64,omitempty"`

	BodyNull       bool           `json:"body_null,omitempty"`
	DedupID        string         `json:"dedup_id,omitempty"`
	SentAt         time.Time      `json:"sent_at,omitzero"`
	FirstTimestamp time.Time      `json:"first_timestamp,omitzero"`
	TagBase64      []byte         `json:"tag_base64,omitempty"`
	KeysBase64     [][]byte       `json:"keys_base64,omitempty"`
	Group          string         `json:"message_group,omitempty"`
	GroupBase64    []byte         `json:"message_group_base64,omitempty"`
	Headers        []tailedHeader `json:"headers,omitempty"`
}

// tailedHeader has neither Value nor ValueBase64 for a null value.
type tailedHeader struct {
	Name        *string `json:"name,omitempty"`
	NameBase64  []byte  `json:"name_base64,omitempty"`
	Value       *string `json:"value,omitempty"`
	ValueBase64 []byte  `json:"value_base64,omitempty"`
}

// newTailedMessage converts a message for `tail --json`. Pass a zero sentAt if the time is not known.
func newTailedMessage(m *broker.Message, sentAt time.Time) tailedMessage {
	line := tailedMessage{
		ID: m.ID, SourceID: m.SourceID(), Sent: encodable(m.Timestamp), SentAt: sentAt, Properties: make(map[string]string),
		Tag: m.Tag, TagBase64: ifBinary([]byte(m.Tag)), Group: m.OrderKey, GroupBase64: ifBinary([]byte(m.OrderKey)),
		Keys: m.Keys, BodyBase64: ifBinary(m.Body), BodyNull: m.Body == nil,
	}
	if line.BodyBase64 == nil {
		line.Body = string(m.Body)
	}
	if !m.Timestamp.Equal(sentAt) {
		line.FirstTimestamp = line.Sent
	}
	dedupID, _ := m.Header(broker.DedupIDHeader)
	line.DedupID = string(dedupID)
	if slices.ContainsFunc(m.Keys, func(key string) bool { return !utf8.ValidString(key) }) {
		for _, key := range m.Keys {
			line.KeysBase64 = append(line.KeysBase64, []byte(key))
		}
	}
	for _, h := range m.Headers {
		line.Properties[h.Name] = string(h.Value)
		name := []byte(h.Name)
		line.Headers = append(line.Headers, tailedHeader{
			Name: ifText(name), NameBase64: ifBinary(name), Value: ifText(h.Value), ValueBase64: ifBinary(h.Value),
		})
	}
	return line
}

func ifText(b []byte) *string {
	if b == nil || !utf8.Valid(b) {
		return nil
	}
	return new(string(b))
}

func ifBinary(b []byte) []byte {
	if utf8.Valid(b) {
		return nil
	}
	return b
}

// encodable returns the zero time in place of a time that JSON cannot encode, as when a producer gave microseconds for
// milliseconds. Otherwise one such message would make the command fail on every run.
func encodable(t time.Time) time.Time {
	if t.Year() < 0 || t.Year() > 9999 {
		return time.Time{}
	}
	return t
}

func (a *app) publishCommand() *cobra.Command {
	var (
		count   int
		flags   sampleFlags
		secrets secret.Store
	)
	cmd := &cobra.Command{
		Use: "publish NAME", Short: "Fill a scheduler's buffer with sample messages", Args: oneName,
		ValidArgsFunction: a.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			if count < 1 {
				return errors.New("--count must be at least 1")
			}
			template, err := flags.sample()
			if err != nil {
				return err
			}
			entry, err := a.loadOne(args[0])
			if err != nil {
				return err
			}
			clients := a.newClients(secrets)
			defer clients.Close()
			published, err := control.Publish(cmd.Context(), clients, entry.Scheduler, template, count)
			if err != nil {
				return err
			}
			source := a.plugins.Catalog().Buffer(entry.Scheduler)
			if a.json {
				return a.printJSON(struct {
					Topic     string `json:"topic"`
					Published int    `json:"published"`
				}{source.Topic, published})
			}
			_, err = fmt.Fprintf(a.out, "published %s to %s\n", status.Plural(published, "message"), source.Topic)
			return err
		},
	}
	cmd.Flags().IntVar(&count, "count", 1, "how many messages")
	flags.addTo(cmd.Flags(), "JSON with a serial number")
	cmd.Flags().AddFlagSet(secretsFlags(&secrets))
	a.addJSONFlag(cmd)
	return cmd
}
