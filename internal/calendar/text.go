package calendar

import (
	"cmp"
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ParseEncoding returns the encoding of a name that browsers know, or nil for UTF-8.
func ParseEncoding(name string) (encoding.Encoding, error) {
	found, err := htmlindex.Get(cmp.Or(name, "utf-8"))
	switch {
	case err != nil:
		return nil, errors.New("write the name of an encoding, such as " + encodingExamples)
	case found == textunicode.UTF8:
		return nil, nil
	}
	return found, nil
}

const encodingExamples = "shift_jis, gbk, big5, euc-kr or windows-1252"

// decode follows a byte order mark, and ends every line with \n. It leaves invalid UTF-8 for checkText, because
// iCalendar may fold a line in the middle of a character.
func decode(text []byte, from encoding.Encoding) (string, error) {
	decoded, _, err := transform.Bytes(textunicode.BOMOverride(cmp.Or(from, encoding.Nop).NewDecoder()), text)
	if err != nil {
		return "", errorAt(1, "the file cannot be read as text (%v): save it as UTF-8", err)
	}
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(decoded))
	if before, _, found := strings.Cut(lines, "\ufffd"); found && from != nil {
		return "", errorAt(strings.Count(before, "\n")+1, "this line is not in the calendar's encoding: name the right one, "+
			`or save the file as UTF-8 with a byte order mark (in Excel, as "CSV UTF-8")`)
	}
	return lines, nil
}

func checkText(line int, text string) error {
	if utf8.ValidString(text) && !strings.Contains(text, "\x00") {
		return nil
	}
	return errorAt(line, `this line is not UTF-8 text: save the file as UTF-8 (in Excel, as "CSV UTF-8"), `+
		"or give the calendar the file's encoding, as in encoding: "+encodingExamples)
}

func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
}

// cleanName makes a name safe to print on one line, and cuts it between characters.
func cleanName(name string) string {
	name = oneLine(name)
	if len(name) > nameBytesMax {
		name = strings.TrimSpace(strings.ToValidUTF8(name[:nameBytesMax], ""))
	}
	// A part of a string would keep all of it in memory.
	return strings.Clone(name)
}

// containsAny reports whether the text contains one of the parts, in any letter case.
func containsAny(text string, parts []string) bool {
	text = strings.ToLower(text)
	for _, part := range parts {
		if strings.Contains(text, strings.ToLower(part)) {
			return true
		}
	}
	return false
}
