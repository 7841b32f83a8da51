package webhook

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

// ReadHeader undoes what a sink does: it sets the field of a message that one of a request's headers carries. It returns
// false for a header that is none of the sink's.
func ReadHeader(m *broker.Message, name, value string) (known bool, err error) {
	switch http.CanonicalHeaderKey(name) {
	case SourceIDHeader, AttemptHeader: // They describe an earlier send.
	case TagHeader:
		m.Tag, err = url.PathUnescape(value)
	case GroupHeader:
		m.OrderKey, err = url.PathUnescape(value)
	case KeysHeader:
		err = readKeys(m, value)
	case PropertiesHeader:
		err = readProperties(m, value)
	case TimestampHeader:
		if m.Timestamp, err = time.Parse(time.RFC3339, value); err != nil {
			return true, fmt.Errorf("write %s in RFC 3339, such as 2027-01-04T09:00:00+08:00", name)
		}
	default:
		return false, nil
	}
	if err != nil {
		return true, fmt.Errorf("%s is percent-encoded, so write a %% as %%25", name)
	}
	return true, nil
}

// readKeys leaves a plus sign as it is, since a key may be a phone number.
func readKeys(m *broker.Message, list string) error {
	for item := range strings.SplitSeq(list, ",") {
		key, err := url.PathUnescape(strings.TrimSpace(item))
		if err != nil {
			return err
		}
		if key != "" {
			m.Keys = append(m.Keys, key)
		}
	}
	return nil
}

func readProperties(m *broker.Message, query string) error {
	for pair := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' }) {
		escapedName, escapedValue, hasValue := strings.Cut(pair, "=")
		name, err := url.QueryUnescape(escapedName)
		if err != nil {
			return err
		}
		value, err := url.QueryUnescape(escapedValue)
		if err != nil {
			return err
		}
		property := broker.Header{Name: name}
		if hasValue {
			property.Value = []byte(value)
		}
		m.Headers = append(m.Headers, property)
	}
	return nil
}
