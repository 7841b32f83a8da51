package rocketmqdriver

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/retention"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

const (
	longestTopic = 127
	longestGroup = 255

	// The keys of the rocketmq block begin with one of these.
	bufferPrefix = "buffer_consumer_"
	targetPrefix = "target_producer_"
)

func readTopic(v config.Value) string { return readName(v, longestTopic) }

func readAddress(b *config.Block, key string) string {
	return b.Require(key, `"127.0.0.1:8081"`).Addresses(";")
}

// readRocketMQBlock reads the block of BufferBridge MQ's files, and returns the place of the target's topic.
func readRocketMQBlock(b *config.Block, s *config.Scheduler) config.Value {
	targetTopic := b.Require(targetPrefix+"topic", "ORDERS")
	c := &config.RocketMQ{
		BufferTopic:       readTopic(b.Require(bufferPrefix+"topic", "ORDERS_BUFFER")),
		BufferAccessPoint: readAddress(b, bufferPrefix+"access_point"),
		BufferGroup:       readName(b.Require(bufferPrefix+"group", "ORDERS_BRIDGE"), longestGroup),
		BufferTLS:         b.Get(bufferPrefix + "tls").TLS(),
		TargetTopic:       readTopic(targetTopic),
		TargetAccessPoint: readAddress(b, targetPrefix+"access_point"),
		TargetTLS:         b.Get(targetPrefix + "tls").TLS(),
	}
	readConsumer(b, bufferPrefix, c)
	c.TargetAccessKey, c.TargetSecretKey = readAccessKey(b, targetPrefix)
	s.RocketMQ = c
	return targetTopic
}

func readSource(b *config.Block, end *config.End) {
	end.TLS = b.Get("tls").TLS()
	end.Address = readAddress(b, "address")
	end.Group = readName(b.Require("group", "ORDERS_BRIDGE"), longestGroup)
	consumer := config.RocketMQ{BufferAccessPoint: end.Address, BufferTLS: end.TLS}
	readConsumer(b, "", &consumer)
	buffer, _ := consumer.Ends()
	end.RocketMQEnd = buffer.RocketMQEnd

	readNamespace(b, end)
}

// readNamespace needs the end's AdminAddress.
func readNamespace(b *config.Block, end *config.End) {
	namespace := b.Get("namespace")
	end.Namespace = readName(namespace, longestTopic)
	if end.Namespace != "" && end.AdminAddress != "" {
		// The name server would be asked about the topic of that name outside the namespace.
		namespace.Fail("give this or admin_address; not both, since calls to a name server carry no namespace")
	}
}

// readAdmin reads the keys for the name server and the brokers. tls is that of the proxy.
func readAdmin(b *config.Block, proxy string, tls *secret.TLS) (address string, adminTLS *secret.TLS, plaintext bool) {
	v, tlsKey, plaintextKey := b.Get("admin_address"), b.Get("admin_tls"), b.Get("admin_plaintext")
	address, adminTLS, plaintext = v.Addresses(";"), tlsKey.TLS(), plaintextKey.Bool(false)
	switch {
	case address != "" && config.ShareAddress(address, proxy):
		v.Fail("that is the proxy: write the address of its name server, whose port is usually 9876")
	case adminTLS != nil && v.Absent():
		tlsKey.Fail("it is for the name server and its brokers: give admin_address too")
	case plaintext && adminTLS != nil:
		plaintextKey.Fail("give this or admin_tls; not both")
	case plaintext && (tls == nil || v.Absent()):
		plaintextKey.Warn("has no effect without both admin_address and the proxy's TLS")
	}
	return address, adminTLS, plaintext
}

func readTarget(b *config.Block, end *config.End) {
	end.TLS = b.Get("tls").TLS()
	end.Address = readAddress(b, "address")
	ignore := b.Get("ignore_message_group")
	end.IgnoreMessageGroup = ignore.Bool(false)
	end.GroupByKey = b.Get("group_by_key").Bool(false)
	if end.GroupByKey && end.IgnoreMessageGroup {
		ignore.Fail("give this or group_by_key; not both")
	}
	end.AccessKey, end.SecretKey = readAccessKey(b, "")
	end.AdminAddress, end.AdminTLS, end.AdminPlaintext = readAdmin(b, end.Address, end.TLS)
	readNamespace(b, end)
}

// readConsumer reads the buffer's keys that both forms of the config have. In the rocketmq block, most have a prefix.
func readConsumer(b *config.Block, prefix string, c *config.RocketMQ) {
	c.AwaitSeconds = b.Get(prefix+"await_duration").Integer(1, 86_400, 5)
	c.BatchSize = b.Get(prefix+"batch_size").Integer(1, 1_000_000, 32)
	c.InvisibleSeconds = b.Get(prefix+"invisible_duration").Integer(11, 12*3600, 20)
	c.TagFilter = readTagFilter(b.Get(prefix + "tag_filter"))
	c.IgnoreMessageGroup = b.Get("ignore_message_group").Bool(false)
	c.AdminAddress, c.AdminTLS, c.AdminPlaintext = readAdmin(b, c.BufferAccessPoint, c.BufferTLS)
	c.AcceptSkippedBacklog = b.Get("accept_skipped_backlog").Bool(false)
	c.Retention = readRetention(b.Get("retention"))
	c.BufferAccessKey, c.BufferSecretKey = readAccessKey(b, prefix)
}

func readAccessKey(b *config.Block, prefix string) (string, secret.Ref) {
	v := b.Get(prefix + "access_key").Redacted()
	key, ref := v.Text(), b.Get(prefix+"secret_key_ref").SecretRef()
	if (key == "") != (ref == "") {
		v.Fail("give both %[1]saccess_key and %[1]ssecret_key_ref, or neither", prefix)
	}
	return key, ref
}

var validName = regexp.MustCompile(`^[%|a-zA-Z0-9_-]*$`)

// readName reads the name of a topic, a group or a namespace.
func readName(v config.Value, longest int) string {
	name := v.Text()
	if !validName.MatchString(name) || len(name) > longest {
		v.Fail("RocketMQ takes at most %d letters, digits, _ and -", longest)
	}
	return name
}

// readTagFilter refuses a list that is not written in RocketMQ's way. The broker would take it for one tag that no
// message has, and the group would skip every message for good.
func readTagFilter(v config.Value) string {
	filter := v.Text()
	if filter == "" || filter == "*" {
		return ""
	}
	for tag := range strings.SplitSeq(filter, "||") {
		if strings.TrimSpace(tag) == "" || strings.ContainsAny(tag, "|,*") {
			v.Fail(`write a tag, or several as "a || b"; there are no wildcards`)
			break
		}
	}
	return filter
}

// readRetention returns 0 for the default, so that a config has one digest whether it names the default or not.
func readRetention(v config.Value) config.Duration {
	kept := v.Duration(time.Minute, 10*365*24*time.Hour)
	if kept == config.Duration(config.DefaultRetention) {
		return 0
	}
	return kept
}

func warnOfLongGap(top *config.Block, s *config.Scheduler) {
	if top.HasErrors() {
		return // The windows may overlap, or never open.
	}
	buffer, _ := s.Ends()
	_, warning := s.LongGap(buffer.AssumedRetention(), time.Now())
	if warning != "" && !retention.Covered(s, buffer.AssumedRetention()) {
		top.Get("time_windows").Warn(warning + ": add a window in between, or raise the broker's fileReservedTime and give the same as the buffer's retention")
	}
}

// newGroupWarning is empty unless the config lets a worker go on where it cannot set the group's offsets.
func newGroupWarning(buffer *config.End) string {
	if !buffer.AcceptSkippedBacklog {
		return ""
	}
	return fmt.Sprintf("if group %[1]s has never read %[2]s and its offsets cannot be reached, RocketMQ may skip what was published before now. "+
		"To forward that too, pause the scheduler and run: mqadmin resetOffsetByTime -n NAME_SERVER -g %[1]s -t %[2]s -s 0 "+
		"(it also repeats whatever the group has already read)", buffer.Group, buffer.Topic)
}
