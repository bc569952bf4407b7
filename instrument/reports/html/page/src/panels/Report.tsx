// Verdicts and small tables, in the words and with the figures of the text report.
import type { Block, Cell, Word } from "../document";
import { figure } from "../format";

function Words({ words }: { words: Word[] }) {
  return words.map(([text, style], at) => (
    <span key={at} class={`word ${style}`}>
      {text.split(/( +)/).map((piece, number) => (number % 2 ? " " : <span key={number}>{piece}</span>))}{" "}
    </span>
  ));
}

export function Report({ blocks, isExact }: { blocks: Block[]; isExact: boolean }) {
  const text = (cell: Cell) =>
    typeof cell === "string"
      ? cell
      : (cell[1] ? "~" : "") + figure(cell[0], "bytes", isExact, cell[2] === "+");
  return (
    <div class="report">
      {blocks.map((block, at) =>
        "words" in block ? (
          <p key={at}>
            <Words words={block.words} />
          </p>
        ) : (
          <table key={at}>
            {block.hasHeading && (
              <thead>
                <tr>
                  {block.titles.map((title, column) => (
                    <th key={column} class={column < block.titles.length - 1 ? "number" : ""}>
                      {title}
                    </th>
                  ))}
                </tr>
              </thead>
            )}
            <tbody>
              {block.lines.map(({ cells, words, style }, line) => (
                <tr key={line}>
                  {cells.map((cell, column) => (
                    <td key={column} class={`number ${style}`}>
                      {text(cell)}
                    </td>
                  ))}
                  <td
                    colSpan={block.titles.length - cells.length}
                    class={cells.length ? "words" : "words detail"}
                  >
                    <Words words={words} />
                  </td>
                </tr>
              ))}
            </tbody>
          </table>
        ),
      )}
    </div>
  );
}
