package remoting

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// UsualRetention is how long a broker keeps messages by default.
const UsualRetention = 72 * time.Hour

// Settings are the broker settings that matter to BufferBridge.
type Settings struct {
	// Retention is how long the broker keeps a message.
	Retention time.Duration
	// CreatesGroups means that the broker creates a group at its first use.
	CreatesGroups bool
	// FlushesLater means that the broker confirms a message before the message is on disk.
	FlushesLater bool
	// CleansForcibly means that the broker deletes messages before their retention ends, if its disk is nearly full.
	CleansForcibly bool

	// delayLevels are the delays that a message can ask for, from level 1.
	delayLevels []time.Duration
	// popFollowsPulls means that a group's next pop begins where its last pull ended, and not at its committed offset.
	popFollowsPulls bool
}

// Settings returns the broker's settings. The result is cached, because the broker answers with its whole config.
func (b Broker) Settings(ctx context.Context) (Settings, error) {
	result := b.cluster.Client.settings.Get(ctx, b.Address(), settingsTerms, b.readSettings)
	return result.Value, result.Err
}

func (b Broker) readSettings(ctx context.Context) (Settings, error) {
	answer, err := b.call(ctx, getBrokerConfig, nil)
	if err != nil {
		return Settings{}, err
	}
	// The config may hold the broker's secrets, so no error quotes it.
	settings := parseSettings(string(answer.body))
	if settings.Retention == 0 {
		return Settings{}, fmt.Errorf("%s at %s: its config has no fileReservedTime", b.Name, b.Address())
	}
	return settings, nil
}

func parseSettings(config string) (s Settings) {
	const century = 100 * 365 * 24 // Many more hours would overflow.
	for line := range strings.Lines(config) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		switch name {
		case "fileReservedTime":
			if hours, err := strconv.ParseInt(value, 10, 32); err == nil {
				s.Retention = max(time.Duration(min(max(hours, 0), century))*time.Hour, time.Minute)
			}
		case "autoCreateSubscriptionGroup":
			s.CreatesGroups = value == "true"
		case "flushDiskType":
			s.FlushesLater = value == "ASYNC_FLUSH"
		case "cleanFileForciblyEnable":
			s.CleansForcibly = value == "true"
		case "messageDelayLevel":
			s.delayLevels = parseDelayLevels(value)
		case "popConsumerKVServiceEnable":
			s.popFollowsPulls = value == "true"
		}
	}
	return s
}

// Group is a consumer group's settings on one broker.
type Group struct {
	Name    string `json:"groupName"`
	Retries int    `json:"retryMaxTimes"`
	Enabled bool   `json:"consumeEnable"`
	Orderly bool   `json:"consumeMessageOrderly"`
}

// Groups returns all of the broker's consumer groups, by name. Asking for a single group would create it.
func (b Broker) Groups(ctx context.Context) (map[string]*Group, error) {
	answer, err := b.call(ctx, getAllGroups, nil)
	if err != nil {
		return nil, err
	}
	var all struct{ SubscriptionGroupTable map[string]*Group }
	err = answer.decode(&all)
	return all.SubscriptionGroupTable, err
}

// startedAt returns when the broker's process started, by its own clock.
func (b Broker) startedAt(ctx context.Context) (time.Time, error) {
	answer, err := b.call(ctx, getBrokerState, nil)
	if err != nil {
		return time.Time{}, err
	}
	var state struct {
		Table struct {
			BootTimestamp int64 `json:",string"`
		}
	}
	err = answer.decode(&state)
	return time.UnixMilli(state.Table.BootTimestamp), err
}

const noSuchGroup = "bufferbridge-no-such-group"

// Now reads the broker's clock. There is no call for that, so it asks for the lag of a group that has no offset, which
// the broker counts from 1970. That creates no group.
func (b Broker) Now(ctx context.Context) (time.Time, error) {
	ages, err := b.ages(ctx, noSuchGroup)
	if err != nil {
		return time.Time{}, err
	}
	for _, age := range ages {
		if age >= sinceEpoch {
			return time.UnixMilli(age.Milliseconds()), nil
		}
	}
	return time.Time{}, errors.New("the broker does not report its time")
}
