//go:build unix

package hudiread

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
)

func decodeAnswers(data []byte) ([]Table, error) {
	var answers []struct {
		Table
		Error string `json:"error"`
	}
	if err := json.Unmarshal(data, &answers); err != nil {
		return nil, err
	}
	tables := make([]Table, len(answers))
	for i, answer := range answers {
		if tables[i] = answer.Table; answer.Error != "" {
			tables[i].Err = errors.New(answer.Error)
		}
		for _, row := range answer.Rows {
			for name, value := range row {
				var err error
				if row[name], err = respell(value); err != nil {
					return nil, err
				}
			}
		}
	}
	return tables, nil
}

// respell writes floats and strings as Go does, since Python and Java each have their own way.
func respell(compact json.RawMessage) (json.RawMessage, error) {
	decoder := json.NewDecoder(bytes.NewReader(compact))
	decoder.UseNumber()
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	for {
		start := decoder.InputOffset()
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return out.Bytes(), nil
		}
		if err != nil {
			return nil, err
		}
		if first := compact[start]; first == ',' || first == ':' {
			out.WriteByte(first)
		}
		switch t := token.(type) {
		case json.Delim:
			out.WriteString(t.String())
			continue
		case json.Number:
			if strings.ContainsAny(t.String(), ".eE") {
				if token, err = t.Float64(); err != nil {
					return nil, err
				}
			}
		}
		if err := encoder.Encode(token); err != nil {
			return nil, err
		}
		out.Truncate(out.Len() - len("\n"))
	}
}
