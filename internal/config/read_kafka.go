package config

import "time"

func readKafkaEnd(b *block, e *End, isSource bool) {
	e.Address = b.need("address", `"127.0.0.1:9092"`).addresses(",")
	if login := b.get("sasl").block(); login != nil {
		mechanism := login.need("mechanism", "scram-sha-512")
		e.SASL = &SASL{
			Mechanism: choice(mechanism, "plain", "scram-sha-256", "scram-sha-512"),
			Username:  login.need("username", "bridge").text(), Password: login.need("password_ref", "env:BUFFERBRIDGE_KAFKA").secretRef(),
		}
		if login.done(); !mechanism.absent() && e.SASL.Mechanism == "plain" && e.TLS == nil {
			mechanism.warn("sends the password in the clear: add tls: true")
		}
	}
	if !isSource {
		return
	}
	e.Group = b.need("group", "orders-bridge").text()
	e.Ordering = choice(b.get("ordering"), "partition", "key", "none")
	e.CommitInterval = b.get("commit_interval").duration(10*time.Millisecond, time.Hour)
	e.PollPeriod = b.get("poll_period").duration(0, time.Hour)
	e.DeferTopic = b.get("defer_topic").topicName(BrokerKafka)
}

// checkDeferring comes after the rules.
func checkDeferring(top *block, s *Scheduler) {
	if s.Source != nil && s.Source.Type == BrokerKafka && s.Source.DeferTopic == "" && s.Defers() {
		top.get("source").unquoted().fail("has no defer_topic, and a rule defers, which would hold up a whole partition: " +
			"add a line such as defer_topic: orders-deferred, or give the rule another action")
	}
}
