package keys

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Reference describes the files' keys in Markdown, with a table for each block. What several blocks share comes last.
func Reference(files ...File) string {
	var r reference
	for _, file := range files {
		r.write("##", section{title: file.Title, keys: file.Keys})
	}
	r.page.WriteString("\n## Keys that several blocks share\n")
	for i := 0; i < len(r.shared); i++ { //nolint:intrange // Writing one can add another.
		r.write("###", r.shared[i])
	}
	return r.page.String()
}

type reference struct {
	page   strings.Builder
	shared []section
}

// section is the table of one block. Its path begins the titles of the blocks beneath it.
type section struct {
	title, path string
	keys        Set
}

// write writes a section, and then those of the blocks beneath it.
func (r *reference) write(level string, s section) {
	fmt.Fprintf(&r.page, "\n%s %s\n\n", level, strings.ToUpper(s.title[:1])+s.title[1:])
	var (
		rows, groups []string
		beneath      []section
	)
	for _, key := range s.keys.listed() {
		switch {
		case key.name == "type" && key.about == "": // The title has it.
		case key.group != "" && key.group != s.title:
			members := slices.DeleteFunc(s.keys.listed(), func(other Key) bool { return other.group != key.group })
			if shared := r.share(section{title: key.group, keys: members}); !slices.Contains(groups, shared) {
				groups = append(groups, shared)
			}
		default:
			values, blocks := r.values(key.shape, join(s.path, key.name))
			beneath = append(beneath, blocks...)
			byDefault := key.shape.byDefault
			if key.required {
				byDefault = "required"
			}
			rows = append(rows, fmt.Sprintf("|`%s`|%s|%s|%s|\n", key.name, values, byDefault, strings.ReplaceAll(key.about, "|", `\|`)))
		}
	}
	if len(groups) > 0 {
		fmt.Fprintf(&r.page, "It has the keys of %s.\n\n", strings.Join(groups, ", and of "))
	}
	if len(rows) > 0 {
		r.page.WriteString("|Key|Value|Default|Meaning|\n|---|---|---|---|\n" + strings.Join(rows, ""))
	}
	for _, inner := range beneath {
		r.write("###", inner)
	}
}

// values says what a key may have, and returns the sections that this links to and that are the key's own.
func (r *reference) values(s shape, path string) (text string, blocks []section) {
	if s.form == formChoice {
		return "`" + strings.Join(s.options, "`, `") + "`", nil
	}
	var links []string
	for _, v := range s.blocks() {
		block := section{title: "`" + path + "`", path: path, keys: v.keys}
		switch {
		case s.title != "":
			links = append(links, r.share(section{title: s.title, keys: v.keys}))
			continue
		case v.name != "":
			block.title += " of type `" + v.name + "`"
		}
		blocks = append(blocks, block)
		links = append(links, link(cmp.Or(v.name, "keys"), block.title))
	}
	return strings.TrimSpace(s.values + " " + strings.Join(links, ", ")), blocks
}

// share returns a link to a section, which is written only once.
func (r *reference) share(s section) string {
	if !slices.ContainsFunc(r.shared, func(other section) bool { return other.title == s.title }) {
		r.shared = append(r.shared, s)
	}
	return link(s.title, s.title)
}

var notInAnchor = regexp.MustCompile(`[^\w -]`)

func link(text, title string) string {
	anchor := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(title), ""), " ", "-")
	return "[" + text + "](#" + anchor + ")"
}
