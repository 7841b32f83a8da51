package config

import (
	"strings"
	"time"
)

const longestNSQName = 64

func readNSQEnd(b *block, e *End, isSource bool) {
	address, http := b.get("address"), b.get("http_address")
	e.Address, e.Lookupd, e.HTTPAddress = address.addresses(","), b.get("lookupd").addresses(","), http.addresses(",")
	switch {
	case (e.Address == "") == (e.Lookupd == ""):
		address.fail(`give one of address, such as "127.0.0.1:4150" for an nsqd, and lookupd, such as "127.0.0.1:4161"`)
	case e.HTTPAddress != "" && (e.Address == "" || strings.Count(e.HTTPAddress, ",") != strings.Count(e.Address, ",")):
		http.fail("give one for each address, in the same order; nsqlookupd tells them by itself")
	}
	e.AuthSecret, e.MaxMessageBytes = b.get("auth_secret_ref").secretRef(), b.get("max_message_bytes").integer(1, 1<<30, 0)
	if e.Envelope = choice(b.get("envelope"), "none", "json"); e.Envelope == "none" {
		e.Envelope = ""
	}
	if ordering := b.get("ordering"); !ordering.absent() {
		ordering.fail("NSQ keeps no order: partitions and ordered consumption exist only in Youzan's fork, which is not supported; remove this key")
	}
	if e.TLS != nil && e.TLS.ServerName != "" {
		b.get("tls").fail("NSQ's client checks a certificate against the host that it dials: remove server_name")
	}
	if !isSource {
		return
	}
	channel := b.get("channel")
	if group := b.get("group"); !group.absent() && !channel.absent() {
		group.fail("is another name for channel: keep one of the two")
	} else if !group.absent() {
		channel = group
	} else {
		channel = b.need("channel", "bridge")
	}
	e.Group, e.MessageTimeout = channel.topicName(BrokerNSQ), b.get("msg_timeout").duration(time.Second, 15*time.Minute)
}
