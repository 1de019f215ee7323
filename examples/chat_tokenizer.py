"""Messages to tokens, by the model's own chat template, and tokens back to text."""

import json
import re
import time
from collections.abc import AsyncIterable, AsyncIterator
from pathlib import Path

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

BREAK = "\ud800"  # Half a surrogate pair, which no valid text holds.


def refuse(message: str) -> None:
    raise TemplateError(message)


class ChatTokenizer:
    def __init__(self, folder: Path) -> None:
        def settings(name):
            return json.loads(file.read_bytes()) if (file := folder / name).exists() else {}

        tokenizer = Tokenizer.from_file(folder / "tokenizer.json")
        tokenizer.padding = tokenizer.truncation = None
        self.tokenizer = tokenizer.compile()
        self.special = {t.content: at for at, t in self.tokenizer.added_tokens.items() if t.special}
        longest_first = sorted(self.special, key=len, reverse=True)
        self.special_pattern = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")
        self.breaks = {ord(token[0]): token[0] + BREAK for token in self.special}

        config, file = settings("tokenizer_config.json"), folder / "chat_template.jinja"
        source = file.read_text("utf-8") if file.exists() else config.get("chat_template")
        if not isinstance(source, str):
            raise ValueError(f"{folder} needs a chat template, in chat_template.jinja")
        names = {
            key: value["content"] if isinstance(value, dict) else value
            for key, value in config.items()
            if key.endswith("_token") and value
        }
        # A template is a stranger's program. These are the settings that it was written for.
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        functions = {"raise_exception": refuse, "strftime_now": time.strftime}
        self.template = sandbox.from_string(source, names | functions)

        ends = [self.special.get(names.get("eos_token", ""))]
        for name in "config.json", "generation_config.json":
            found = settings(name).get("eos_token_id")
            ends += found if isinstance(found, list) else [found]
        self.end_tokens = {end for end in ends if end is not None}

    def encode(self, messages: list[dict[str, str]]) -> list[int]:
        """Only the template can write a special token. One that a user types stays text."""
        broken = [each | {"content": each["content"].translate(self.breaks)} for each in messages]
        rendered = self.template.render(messages=broken, add_generation_prompt=True)
        pieces = self.special_pattern.split(rendered)  # Text and special tokens, in turns.
        texts = [piece.replace(BREAK, "") for piece in pieces[::2]]
        written = [self.special[piece] for piece in pieces[1::2]]

        # SentencePiece treats the start of a text specially, so cut it only if we must.
        ids = self.tokenizer.encode(rendered.replace(BREAK, ""), add_special_tokens=False).ids
        special = set(self.special.values())
        if [token for token in ids if token in special] == written:
            return ids
        ids = []
        for at, text in enumerate(texts):
            part = self.tokenizer.encode(text, add_special_tokens=False, encode_special_tokens=True)
            ids += part.ids + written[at : at + 1]
        return ids


class Reply:
    """The text of `tokens`, in pieces that split no character, up to the first of `stops`."""

    def __init__(self, chat: ChatTokenizer, tokens: AsyncIterable[int], stops: list[str]) -> None:
        self.chat, self.tokens, self.stops = chat, tokens, stops
        self.token_count, self.finish_reason = 0, "length"

    async def characters(self) -> AsyncIterator[str]:
        tokenizer, ids, length = self.chat.tokenizer, [], 0
        stream = tokenizer.decode_stream(skip_special_tokens=True)
        async for token in self.tokens:
            self.token_count += 1
            if token in self.chat.end_tokens:
                self.finish_reason = "stop"
                break
            ids.append(token)
            if text := stream.step(token):
                length += len(text)
                yield text
        yield tokenizer.decode(ids)[length:]  # An unfinished character becomes U+FFFD.

    async def __aiter__(self) -> AsyncIterator[str]:
        held = ""  # It may turn out to begin a stop.
        async for text in self.characters():
            held += text
            if found := [held.index(stop) for stop in self.stops if stop in held]:
                held, self.finish_reason = held[: min(found)], "stop"
                break
            safe = 0
            while safe < len(held) and not any(s.startswith(held[safe:]) for s in self.stops):
                safe += 1
            if safe:
                yield held[:safe]
            held = held[safe:]
        if held:
            yield held
