package doctor

import (
	"fmt"
	"testing"

	"github.com/bufferbridge/bufferbridge/internal/testkit/fakerocketmq"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// inBlocks makes a rig.Pipe write the blocks source and target, in place of the block rocketmq.
type inBlocks struct{ testenv.System }

func TestRocketMQSettingsThatLoseMessages(t *testing.T) {
	t.Parallel()
	mq := testenv.RocketMQ(t)
	compacted, transactional := mq.CompactedTopic(t), mq.TopicOf(t, "TRANSACTION", testenv.ReadWrite)
	fifo, orderly := mq.Topic(t, true), mq.Group(t, true)
	byKey := func(v *visit) {
		v.To, v.Target, v.TargetKeys = inBlocks{mq}, fifo, "group_by_key: true"
		v.SourceKeys = fmt.Sprintf("admin_address: %q", mq.NameServer)
	}
	provoke(t, visit{Pipe: rig.NewPipe(t, mq, false), admin: mq.NameServer}, map[string]trouble{
		"none":               {func(*visit) {}, finds{"buffer settings": "ok: ", "durability": "ok: ASYNC_FLUSH"}},
		"no admin_address":   {func(v *visit) { v.admin = "" }, finds{"buffer settings": "not_checked: admin_address"}},
		"few attempts":       {func(v *visit) { v.Group = mq.GroupOfRetries(v.t, 2) }, finds{"buffer settings": "warning: after 3 deliveries"}},
		"a compacted buffer": {func(v *visit) { v.Buffer = compacted }, finds{"buffer settings": "warning: COMPACTION"}},
		"compacted dead letters": {
			func(v *visit) { v.TopLevel = "dead_letter_topic: " + compacted }, finds{"buffer settings": "warning: " + compacted},
		},
		"a DELAY buffer":       {func(v *visit) { v.Buffer = mq.TopicOf(v.t, "DELAY", testenv.ReadWrite) }, finds{"buffer settings": "ok: "}},
		"a TRANSACTION buffer": {func(v *visit) { v.Buffer = transactional }, finds{"buffer settings": "ok: ", "buffer topic": "ok: TRANSACTION"}},
		"a TRANSACTION buffer in order": {
			func(v *visit) { v.Buffer, v.Group = transactional, orderly }, finds{"buffer settings": "warning: `redrive` fails"},
		},
		"a FIFO target, unordered": {byKey, finds{"order": "warning: out of order"}},
		"a FIFO target, in order": {
			func(v *visit) {
				byKey(v)
				v.Group = orderly
			},
			finds{"order": "ok: "},
		},
	})
}

func TestOneSilentBrokerOfABuffer(t *testing.T) {
	t.Parallel()
	b := testenv.StartStandIn(t)
	p := rig.NewPipe(t, b, false)
	b.CreateTopic(p.Buffer, fakerocketmq.TopicOptions{Brokers: 2})
	p.Publish(80, nil)
	provoke(t, visit{Pipe: p, admin: b.AdminAddress(t)}, map[string]trouble{
		"the other is counted": {
			func(*visit) { b.SetFaults(fakerocketmq.Faults{SilentBroker: "broker-0"}) },
			finds{"brokers": "failed: broker-0", "backlog": "warning: at least 40 waiting", "retention": "ok: "},
		},
	})
}
