package rocketmq

import (
	"encoding/base64"
	"encoding/json"
	"slices"

	"github.com/bufferbridge/bufferbridge/broker"
)

// metadataProperty is where earlier versions packed a dead letter's metadata if the proxy refused it. It holds a
// packedMetadata as base64 of JSON. Such dead letters are still read, but no longer written.
const metadataProperty = "bufferbridge_metadata"

type packedMetadata struct {
	Tag        string            `json:"tag"`
	Keys       []string          `json:"keys"`
	Group      string            `json:"message_group"`
	Properties map[string]string `json:"properties"`
}

// unpacked converts a packed dead letter to the form that annotatedCopy writes. It returns any other dead letter unchanged.
func unpacked(deadLetter *broker.Delivery) *broker.Delivery {
	value, packed := deadLetter.Header(metadataProperty)
	_, stamped := deadLetter.Header(broker.DedupIDHeader)
	if !packed || stamped { // No packed dead letter has a dedup id, so this property is the message's own.
		return deadLetter
	}
	var metadata packedMetadata
	content, err := base64.StdEncoding.AppendDecode(nil, value)
	if err != nil || json.Unmarshal(content, &metadata) != nil {
		return deadLetter
	}
	delete(metadata.Properties, broker.SourceIDHeader) // The dead letter has that header too.
	original := storedMessage{
		body:       deadLetter.Body,
		tag:        metadata.Tag,
		keys:       withoutBlanks(metadata.Keys),
		properties: metadata.Properties,
	}.decode()

	plain := *deadLetter
	plain.Tag, plain.Keys = original.Tag, original.Keys
	plain.Headers = slices.Concat(
		[]broker.Header{{Name: groupProperty, Value: []byte(metadata.Group)}},
		slices.DeleteFunc(slices.Clone(deadLetter.Headers), func(h broker.Header) bool { return h.Name == metadataProperty }),
		original.Headers,
	)
	return &plain
}
