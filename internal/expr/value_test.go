package expr

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
)

func sample(body string) *Input {
	return &Input{Message: broker.Message{ID: "7", Body: []byte(body), Headers: []broker.Header{{Name: "raw", Value: []byte("\xff")}}}}
}

const order = `{"id": 123456789012345678901234567890, "big": 9007199254740993, "price": 19.90, "name": "Zoë \"Z\"", "none": null,
	"tags": ["a", 2, true], "to": {"zip": "0301", "city": "Oslo"}, "count": "2.5", "debt": -1}`

func valueOf(t *testing.T, text string) *Value {
	t.Helper()
	value, err := CompileValue(text, OfMessage)
	require.NoError(t, err, text)
	return value
}

func TestAValueKeepsEveryDigitAndLetter(t *testing.T) {
	for text, want := range map[string]string{
		`body.id`: `123456789012345678901234567890`, `body.price`: `19.90`, `body.big + 0`: `9007199254740993`,
		`body.to`: `{"zip": "0301", "city": "Oslo"}`, `body["to"]`: `{"city":"Oslo","zip":"0301"}`, `body.none`: `null`,
		`"Hi " + body.name`: `"Hi Zoë \"Z\""`, `[body.tags[1], {"n": body.debt}]`: `[2,{"n":-1}]`, `message.id`: `"7"`,
		`0.70`: `0.70`, `'2024-01-01'`: `"2024-01-01"`, `false`: `false`, `body.?gone`: ``, `body.?to.zip`: `"0301"`,
		`base64.encode(bytes(property.raw))`: `"/w=="`,
	} {
		for _, prefix := range []string{"", "\ufeff", "\x00\x00\x00\x00\x07"} {
			got, err := valueOf(t, text).JSON(sample(prefix + order))
			require.NoError(t, err, text)
			assert.Equal(t, want, got, text)
		}
	}
}

func TestAValueAsText(t *testing.T) {
	for text, want := range map[string][]string{
		`body.name`: {`Zoë "Z"`}, `body.price`: {"19.90"}, `body.tags`: {"a", "2", "true"}, `body.?gone`: nil, `body.?none`: nil,
	} {
		got, err := valueOf(t, text).Texts(sample(order))
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	whole, err := valueOf(t, "body").Texts(sample("not JSON"))
	require.NoError(t, err)
	require.Equal(t, []string{"not JSON"}, whole)
}

func TestAFailureNamesTheFieldAndQuotesNoValue(t *testing.T) {
	for text, want := range map[string]string{
		`body.to.street`: "there is no field body.to.street", `body.none`: "body.none is null", `body.to`: "body.to has an object",
		`"+" + body.phone`: "there is no field phone", `property.tenant`: "there is no field tenant", `property.raw`: "not UTF-8",
		`body.to[body.name]`: "is not there",
	} {
		_, err := valueOf(t, text).Texts(sample(order))
		require.ErrorContains(t, err, want, text)
		require.NotContains(t, err.Error(), "Zoë")
	}
	_, err := valueOf(t, "body.id").Texts(sample(`{"id": 1`))
	require.EqualError(t, err, "there is no field body.id, since the body is not JSON")
}

func TestAnAmountIsRoundedUpAndNeverNegative(t *testing.T) {
	for text, want := range map[string]int64{`body.price`: 20, `body.count`: 3, `body.id`: 1000, `size(body.name)`: 7, `0`: 0} {
		got, err := valueOf(t, text).Amount(sample(order), 1000)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{`body.debt`, `body.name`, `body.tags`, `body.?gone`, `'NaN'`} {
		_, err := valueOf(t, text).Amount(sample(order), 1000)
		require.ErrorContains(t, err, "is not a number of 0 or more", text)
	}
}

func TestTextThatLacksItsQuotesIsRefused(t *testing.T) {
	for _, text := range []string{"gpt-4o", "user", "string", "2024-01-01", "007", "+15551234567", "1/2", "Hello there", "True"} {
		_, err := CompileValue(text, OfMessage)
		require.ErrorContains(t, err, `write "'`+text+`'"`)
	}
	_, err := CompileValue("response.body.id", OfMessage)
	require.ErrorContains(t, err, "there is no response yet")
}
