package calendar

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	jsonExample  = `[{"date": "2027-01-01", "name": "New Year"}]`
	jsonDepthMax = 8
)

// beginsAsDate is loose on purpose, so that a misspelled date is refused and not passed over.
var beginsAsDate = regexp.MustCompile(`^\+?(\d{1,4}[-/.年]\d\d?[-/.月]\d|\d{8}$)`)

// jsonReader finds the days wherever a file has them: objects with a date, keys that are dates, and dates in a list. It
// walks the text with gjson, since encoding/json gives no positions and lets the last of two equal keys win.
type jsonReader struct {
	table
	// lineStarts holds the offset at which each line begins.
	lineStarts []int
	// hasEmptyList is true of a year whose days are not announced yet, and not of a server's error.
	hasEmptyList bool
}

func parseJSON(text string) (*table, error) {
	var j jsonReader
	offset := 0
	for line := range strings.Lines(text) {
		j.lineStarts = append(j.lineStarts, offset)
		offset += len(line)
		if err := checkText(len(j.lineStarts), line); err != nil {
			return nil, err
		}
	}
	var syntax *json.SyntaxError
	if errors.As(json.Unmarshal([]byte(text), new(json.RawMessage)), &syntax) {
		return nil, errorAt(j.lineOf(int(syntax.Offset)-1), "this is not valid JSON (%v): mend it, or download the raw file again", syntax)
	}
	if err := j.walk(gjson.Parse(text), nil); err != nil {
		return nil, err
	}
	if len(j.rows) == 0 && !j.hasEmptyList {
		return nil, errorAt(1, "the file has no days: write them as in %s", jsonExample)
	}
	return &j.table, nil
}

func (j *jsonReader) lineOf(offset int) int {
	line, _ := slices.BinarySearch(j.lineStarts, offset+1)
	return max(line, 1)
}

// walk reads the days in a list or an object. Its path becomes their column "list", so that a file with a list for each
// region has kinds.
func (j *jsonReader) walk(parent gjson.Result, path []string) (err error) {
	if !parent.IsArray() && !parent.IsObject() {
		return nil
	}
	if len(path) > jsonDepthMax {
		return errorAt(j.lineOf(parent.Index), "the file is nested deeper than the limit of %d", jsonDepthMax)
	}
	empty := parent.IsArray()
	parent.ForEach(func(key, value gjson.Result) bool {
		empty = false
		err = j.readMember(key, value, path, parent.IsArray())
		return err == nil
	})
	j.hasEmptyList = j.hasEmptyList || empty
	return err
}

func (j *jsonReader) readMember(key, value gjson.Result, path []string, inList bool) error {
	switch {
	case beginsAsDate.MatchString(key.Str):
		return j.addDay(key, value, path)
	case inList && !value.IsArray() && beginsAsDate.MatchString(value.String()):
		return j.addDay(value, gjson.Result{}, path)
	}
	var date gjson.Result
	value.ForEach(func(key, field gjson.Result) bool {
		if isDateHeading(key.Str) && field.Type != gjson.JSON {
			date = field
		}
		return !date.Exists()
	})
	if date.Exists() {
		return j.addDay(date, value, path)
	}
	before := len(j.rows)
	err := j.walk(value, append(slices.Clip(path), key.String()))
	if err == nil && inList && value.IsObject() && len(j.rows) == before {
		return errorAt(j.lineOf(value.Index), `this day has no "date": write it as in %s`, jsonExample)
	}
	return err
}

// addDay takes a date, and its name or an object of what else is said of it.
func (j *jsonReader) addDay(date, about gjson.Result, path []string) (err error) {
	r := row{line: j.lineOf(date.Index), cells: map[string]string{"list": cleanName(strings.Join(path, "."))}}
	r.dates, r.working, err = parseDateCell(date.String())
	if err != nil {
		return errorAt(r.line, "%v", err)
	}
	if !about.IsObject() {
		r.cells["name"] = cellOf(about)
		return j.add(r, []string{"list", "name"})
	}
	r.line = j.lineOf(about.Index)
	headings := []string{"list"}
	about.ForEach(func(key, value gjson.Result) bool {
		// Rows may differ in the letter case of a key.
		name := strings.ToLower(cleanName(key.Str))
		if _, repeated := r.cells[name]; repeated {
			err = errorAt(j.lineOf(key.Index), "the key %.30q is given twice: remove one", key.Str)
		}
		r.cells[name] = cellOf(value)
		if value.Index != date.Index {
			headings = append(headings, name)
		}
		return err == nil
	})
	if err != nil {
		return err
	}
	return j.add(r, headings)
}

// cellOf writes a list's values side by side.
func cellOf(value gjson.Result) string {
	var texts []string
	for _, item := range value.Array() {
		texts = append(texts, item.String())
	}
	return oneLine(strings.Join(texts, ", "))
}
