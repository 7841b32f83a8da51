package config

import (
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/bufferbridge/bufferbridge/internal/secret"
)

func readRocketMQ(top *block, s *Scheduler) {
	deadLetters := top.get("dead_letter_topic")
	s.DeadLetterTopic = deadLetters.resourceName(127)

	b := top.need("rocketmq", "{buffer_consumer_topic: ORDERS_BUFFER, …}").block()
	if b == nil {
		return
	}
	defer b.done()
	target := b.need("target_producer_topic", "ORDERS")
	admin := b.get("admin_address")
	c := &RocketMQ{
		BufferTopic:        b.need("buffer_consumer_topic", "ORDERS_BUFFER").resourceName(127),
		BufferAccessPoint:  b.need("buffer_consumer_access_point", `"127.0.0.1:8081"`).addresses(";"),
		BufferGroup:        b.need("buffer_consumer_group", "ORDERS_BRIDGE").resourceName(255),
		AwaitSeconds:       b.get("buffer_consumer_await_duration").integer(1, 86_400, 5),
		BatchSize:          b.get("buffer_consumer_batch_size").integer(1, 1_000_000, 32),
		InvisibleSeconds:   b.get("buffer_consumer_invisible_duration").integer(11, 12*3600, 20),
		TagFilter:          b.get("buffer_consumer_tag_filter").tagFilter(),
		BufferTLS:          b.get("buffer_consumer_tls").tls(),
		TargetTopic:        target.resourceName(127),
		TargetAccessPoint:  b.need("target_producer_access_point", `"127.0.0.1:8081"`).addresses(";"),
		TargetTLS:          b.get("target_producer_tls").tls(),
		IgnoreMessageGroup: b.get("ignore_message_group").flag(false),
		AdminAddress:       admin.addresses(";"),
		Retention:          b.get("retention").retention(),
	}
	c.BufferAccessKey, c.BufferSecretKey = readAccessKey(b, "buffer_consumer")
	c.TargetAccessKey, c.TargetSecretKey = readAccessKey(b, "target_producer")
	s.RocketMQ = c

	if c.AdminAddress != "" && shareAddress(c.AdminAddress, c.BufferAccessPoint) {
		admin.fail("that is the proxy: write the address of its name server, whose port is usually 9876")
	}
	oneCluster := shareAddress(c.BufferAccessPoint, c.TargetAccessPoint)
	if oneCluster && c.TargetTopic != "" && c.TargetTopic == c.BufferTopic {
		target.fail("that is the buffer, so messages would go round for ever: name another topic")
	}
	if dead := s.DeadLetterTopic; dead != "" && (dead == c.BufferTopic || oneCluster && dead == c.TargetTopic) {
		deadLetters.fail("name a topic that is neither the buffer nor the target")
	}
}

func readAccessKey(b *block, side string) (string, secret.Ref) {
	v := b.get(side + "_access_key").unquoted()
	key, ref := v.text(), b.get(side+"_secret_key_ref").secretRef()
	if (key == "") != (ref == "") {
		v.fail("give both %[1]s_access_key and %[1]s_secret_key_ref, or neither", side)
	}
	return key, ref
}

var resourceName = regexp.MustCompile(`^[%|a-zA-Z0-9_-]*$`)

// resourceName reads the name of a topic or a group.
func (v value) resourceName(longest int) string {
	name := v.text()
	if !resourceName.MatchString(name) || len(name) > longest {
		v.fail("RocketMQ takes at most %d letters, digits, _ and -", longest)
	}
	return name
}

// tagFilter refuses a list written in any way but RocketMQ's. It would pass for one odd tag, and the
// group would skip every message for good.
func (v value) tagFilter() string {
	filter := v.text()
	if filter == "" || filter == "*" {
		return ""
	}
	for tag := range strings.SplitSeq(filter, "||") {
		if strings.TrimSpace(tag) == "" || strings.ContainsAny(tag, "|,*") {
			v.fail(`write a tag, or several as "a || b"; there are no wildcards`)
			break
		}
	}
	return filter
}

// addresses reads host:port, or several, and joins them with separator.
func (v value) addresses(separator string) string {
	text := v.text()
	if strings.Contains(text, "@") {
		v = v.unquoted() // a URL with a password in it
	}
	addresses := strings.FieldsFunc(text, func(r rune) bool { return r == ';' || r == ',' || r == ' ' })
	malformed := func(address string) bool {
		host, port, err := net.SplitHostPort(address)
		n, errPort := strconv.ParseUint(port, 10, 16)
		return err != nil || errPort != nil || n == 0 || host == "" || strings.ContainsAny(host, "/@")
	}
	if text != "" && len(addresses) == 0 || slices.ContainsFunc(addresses, malformed) {
		v.fail("write host:port with no scheme or user, or several joined by %q", separator)
	}
	return strings.Join(addresses, separator)
}

func shareAddress(a, b string) bool {
	canonical := strings.NewReplacer("localhost:", "127.0.0.1:", "[::1]:", "127.0.0.1:")
	split := func(list string) []string { return strings.Split(canonical.Replace(strings.ToLower(list)), ";") }
	others := split(b)
	return slices.ContainsFunc(split(a), func(address string) bool { return slices.Contains(others, address) })
}
