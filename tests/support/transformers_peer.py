"""What `transformers` gives, in float32. It runs in a process of its own, as PyTorch must."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


def logits(folder, ids):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return model(torch.tensor([ids])).logits[0].detach().numpy()


def greedy(folder, questions, count):
    """The prompt, the tokens drawn and their text, for each question."""
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer, found = AutoTokenizer.from_pretrained(folder), []
    for question in questions:
        messages = [{"role": "user", "content": question}]
        inputs = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_dict=True, return_tensors="pt"
        )
        prompt = inputs["input_ids"][0].tolist()
        drawn = model.generate(**inputs, do_sample=False, max_new_tokens=count)[0, len(prompt) :]
        found.append((prompt, drawn.tolist(), tokenizer.decode(drawn, skip_special_tokens=True)))
    return found
