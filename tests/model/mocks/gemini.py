"""Google's streamGenerateContent API, with Gemini 3's thought signatures."""

import json

from tests.model.mocks.server import THOUGHT, Mock, digest, only, pieces, require, sse, tokens

_FIELDS = "contents system_instruction systemInstruction tools toolConfig generationConfig"
_ENDS = {"length": "MAX_TOKENS", "refusal": "SAFETY"}


class Gemini(Mock):
    name = "gemini/gemini-3.8-flash"
    prefix = "/v1beta"

    def error(self, message):
        return {"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}

    def prompt(self, request):
        system = request.get("system_instruction") or request.get("systemInstruction")
        parts = [(one["role"], part) for one in request["contents"] for part in one["parts"]]
        return [request.get("tools"), system, *parts]

    def check(self, path, request):
        require(":streamGenerateContent" in path and "alt=sse" in path, f"There is no {path}")
        only(request, _FIELDS, "request")
        for tool in request.get("tools", ()):
            for declared in tool.get("function_declarations") or tool["functionDeclarations"]:
                only(declared, "name description parameters parametersJsonSchema", "tools")
                schema = json.dumps(declared.get("parameters"))
                require('"additionalProperties"' not in schema, "Unknown name additionalProperties")
        asked = []
        for content in request["contents"]:
            require(content["parts"], "contents.parts must not be empty")
            answered = [one["name"] for _, one in _named(content, "function_response")]
            require(answered == asked, "Each function call needs one function response, in order")
            calls = _named(content, "function_call")
            asked = [one["name"] for _, one in calls]
            # Google also takes a dummy signature, at the price of the reasoning. This does not.
            for part, one in calls[:1]:
                signed = part.get("thoughtSignature") == _signature(one["name"], one["args"])
                require(
                    signed, "Function call is missing a thought_signature in functionCall parts"
                )

    def stream(self, request, answer):
        parts = [{"text": THOUGHT, "thought": True}, *({"text": t} for t in pieces(answer.text))]
        for n, (_, name, arguments) in enumerate(answer.calls):
            part = {"functionCall": {"name": name, "args": json.loads(arguments)}}
            signature = _signature(name, json.loads(arguments))
            parts.append(part if n else part | {"thoughtSignature": signature})
        counts = {"promptTokenCount": tokens(request), "candidatesTokenCount": tokens(parts)}
        counts["totalTokenCount"] = sum(counts.values())

        def event(part, **ending):
            candidate = {"content": {"role": "model", "parts": [part]}, "index": 0, **ending}
            return sse({"candidates": [candidate], "usageMetadata": counts, "responseId": "r"})

        ending = event({"text": ""}, finishReason=_ENDS.get(answer.end, "STOP"))
        return [event(part) for part in parts], [ending]


def _signature(name, arguments):
    return digest(name, arguments)


def _named(content, key):
    """The parts that hold `key`, in either of the spellings that Google takes, with its value."""
    camel = key.replace("_c", "C").replace("_r", "R")
    found = ((part, part.get(key) or part.get(camel)) for part in content["parts"])
    return [(part, value) for part, value in found if value]
